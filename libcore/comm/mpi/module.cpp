// The only source that sees MPI. MPI's own errors end the job, with its message.

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <array>
#include <deque>
#include <functional>
#include <numeric>
#include <vector>

#include "comm/transport.h"

namespace dew {
namespace {

/// MPI's counts are ints, and a reduction takes temporary memory of its own size. So a transfer goes in
/// pieces, of which only a few are under way at once.
constexpr size_t kPieceBytes = 1 << 18;
constexpr size_t kMaxUnderWay = 16;

/// Requests that start, and are seen to end, in the order given.
class RequestQueue {
 public:
  using Start = std::function<void(MPI_Request*)>;

  void add(Start start) {
    waiting_.push_back(std::move(start));
    start_waiting();
  }

  template <class Element, class StartPiece>
  void add_in_pieces(std::span<Element> values, const StartPiece& start) {
    constexpr size_t kPiece = kPieceBytes / sizeof(Element);
    for (size_t first = 0; first < values.size(); first += kPiece) {
      const auto count = static_cast<int>(std::min(kPiece, values.size() - first));
      add([=](MPI_Request* request) { start(values.data() + first, count, request); });
    }
  }

  bool is_done() {
    for (int done = 0; !under_way_.empty(); start_waiting()) {
      MPI_Test(&under_way_.front(), &done, MPI_STATUS_IGNORE);
      if (done == 0) return false;
      under_way_.pop_front();
    }
    return true;
  }

 private:
  void start_waiting() {
    for (; !waiting_.empty() && under_way_.size() < kMaxUnderWay; waiting_.pop_front())
      waiting_.front()(&under_way_.emplace_back(MPI_REQUEST_NULL));
  }

  std::deque<Start> waiting_;
  std::deque<MPI_Request> under_way_;
};

class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
    MPI_Comm_dup(MPI_COMM_WORLD, &control_);
    MPI_Comm_dup(MPI_COMM_WORLD, &pairs_);
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;
  ~MpiTransport() override { MPI_Finalize(); }

  World world() const override { return {rank_, ranks_}; }

  void gather(std::span<const char> mine, std::span<char> all, std::span<const int> sizes) override {
    const auto size = static_cast<int>(mine.size());
    starts_.resize(sizes.size());
    std::exclusive_scan(sizes.begin(), sizes.end(), starts_.begin(), 0);
    control_queue_.add([=, this](MPI_Request* request) {
      if (sizes.empty()) {
        MPI_Iallgather(mine.data(), size, MPI_BYTE, all.data(), size, MPI_BYTE, control_, request);
      } else {
        MPI_Iallgatherv(mine.data(), size, MPI_BYTE, all.data(), sizes.data(), starts_.data(), MPI_BYTE,
                        control_, request);
      }
    });
  }

  void form_groups(const Mesh& mesh) override {
    mesh_ = mesh;
    for (const Mesh::Axis axis : {Mesh::Axis::shards, Mesh::Axis::replicas})
      MPI_Comm_split(MPI_COMM_WORLD, static_cast<int>(mesh.first_along(axis)), rank_, &group_of(axis));
  }

  void sum(Mesh::Axis axis, std::span<float> values, int64_t owner) override {
    const bool owns = owner == mesh_.along(axis).rank;
    bulk_queue_.add_in_pieces(values, [=, this](float* data, int count, MPI_Request* request) {
      MPI_Ireduce(owns ? MPI_IN_PLACE : data, owns ? data : nullptr, count, MPI_FLOAT, MPI_SUM,
                  static_cast<int>(owner), group_of(axis), request);
    });
  }

  void copy(Mesh::Axis axis, std::span<std::byte> bytes, int64_t owner) override {
    bulk_queue_.add_in_pieces(bytes, [=, this](std::byte* data, int count, MPI_Request* request) {
      MPI_Ibcast(data, count, MPI_BYTE, static_cast<int>(owner), group_of(axis), request);
    });
  }

  void send(std::span<const float> values, int64_t to) override {
    bulk_queue_.add_in_pieces(values, [=, this](const float* data, int count, MPI_Request* request) {
      MPI_Isend(data, count, MPI_FLOAT, static_cast<int>(to), 0, pairs_, request);
    });
  }

  void receive(std::span<float> values, int64_t from) override {
    bulk_queue_.add_in_pieces(values, [=, this](float* data, int count, MPI_Request* request) {
      MPI_Irecv(data, count, MPI_FLOAT, static_cast<int>(from), 0, pairs_, request);
    });
  }

  bool is_done(Lane lane) override {
    return (lane == Lane::control ? control_queue_ : bulk_queue_).is_done();
  }

  void make_progress() override {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  }

  void announce() override {
    for (int rank = 0; rank < ranks_; ++rank) {
      if (rank != rank_)
        MPI_Isend(nullptr, 0, MPI_BYTE, rank, 0, MPI_COMM_WORLD,
                  &announcements_.emplace_back(MPI_REQUEST_NULL));
    }
  }

  std::optional<int64_t> next_announced() override {
    int found = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, &status);
    if (found == 0) return std::nullopt;
    MPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return status.MPI_SOURCE;
  }

  void abort(int status) override { MPI_Abort(MPI_COMM_WORLD, status); }

 private:
  MPI_Comm& group_of(Mesh::Axis axis) { return groups_.at(static_cast<size_t>(axis)); }

  int rank_ = 0;
  int ranks_ = 1;
  Mesh mesh_;
  MPI_Comm control_ = MPI_COMM_NULL;
  MPI_Comm pairs_ = MPI_COMM_NULL;  // for send() and receive()
  std::array<MPI_Comm, 2> groups_{};
  RequestQueue control_queue_;
  RequestQueue bulk_queue_;
  std::deque<MPI_Request> announcements_;
  std::vector<int> starts_;  // of the gather under way
};

}  // namespace
}  // namespace dew

dew::Transport* dew_start_mpi() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  return provided < MPI_THREAD_SERIALIZED ? nullptr : new dew::MpiTransport;
}
