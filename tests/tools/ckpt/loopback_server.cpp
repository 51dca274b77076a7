#include "tools/ckpt/loopback_server.h"

#include <fmt/format.h>
#include <netinet/in.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <csignal>
#include <sstream>
#include <utility>

namespace dew::test {
namespace {

std::shared_ptr<SSL_CTX> self_signed_context(const Path& path) {
  const std::shared_ptr<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  const std::shared_ptr<X509> certificate(X509_new(), X509_free);
  const std::shared_ptr<X509_NAME> name(X509_NAME_new(), X509_NAME_free);
  X509_NAME_add_entry_by_txt(name.get(), "CN", MBSTRING_ASC, reinterpret_cast<const uint8_t*>("127.0.0.1"),
                             -1, -1, 0);
  X509_set_subject_name(certificate.get(), name.get());
  X509_set_issuer_name(certificate.get(), name.get());
  X509_gmtime_adj(X509_getm_notBefore(certificate.get()), -86'400);
  X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 86'400);
  X509_set_pubkey(certificate.get(), key.get());
  X509_sign(certificate.get(), key.get(), EVP_sha256());
  const std::shared_ptr<BIO> file(BIO_new_file(path.c_str(), "w"), BIO_free);
  PEM_write_bio_X509(file.get(), certificate.get());

  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX_use_certificate(context.get(), certificate.get());
  SSL_CTX_use_PrivateKey(context.get(), key.get());
  return context;
}

HttpRequest parse_request(const std::string& head) {
  HttpRequest request;
  std::istringstream lines(head);
  std::string line;
  lines >> line >> request.target;
  while (std::getline(lines, line)) {
    if (const size_t colon = line.find(": "); colon != std::string::npos)
      request.headers[line.substr(0, colon)] = line.substr(colon + 2, line.size() - colon - 3);
  }
  return request;
}

std::string serialize_reply(const HttpReply& reply) {
  std::string text = fmt::format("HTTP/1.1 {} Reply\r\nConnection: close\r\n", reply.status);
  if (reply.declares_length) text += fmt::format("Content-Length: {}\r\n", reply.body.size());
  for (const auto& [name, value] : reply.headers) text += fmt::format("{}: {}\r\n", name, value);
  return text + "\r\n" + reply.body.substr(0, reply.sent_bytes);
}

}  // namespace

LoopbackServer::LoopbackServer(Handler handler, const std::optional<Path>& certificate)
    : handler_(std::move(handler)),
      tls_(certificate ? self_signed_context(*certificate) : nullptr),
      listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "the test's server") {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int descriptor = listener_.descriptor();
  if (bind(descriptor, generic, size) != 0 || listen(descriptor, SOMAXCONN) != 0 ||
      getsockname(descriptor, generic, &size) != 0) {
    throw_file_error(listener_.name(), "listen");
  }
  port_ = ntohs(address.sin_port);
  thread_ = std::thread([this] { serve(); });
}

LoopbackServer::~LoopbackServer() {
  shutdown(listener_.descriptor(), SHUT_RDWR);  // makes accept4 fail
  thread_.join();
}

std::string LoopbackServer::url() const {
  return fmt::format("{}://127.0.0.1:{}", tls_ ? "https" : "http", port_);
}

std::vector<HttpRequest> LoopbackServer::take_requests() {
  const std::lock_guard lock(mutex_);
  return std::exchange(requests_, {});
}

void LoopbackServer::serve() {
  // A client may leave at any time.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  for (int descriptor = 0;
       (descriptor = accept4(listener_.descriptor(), nullptr, nullptr, SOCK_CLOEXEC)) >= 0;)
    answer(File(descriptor, "a connection"));
}

void LoopbackServer::answer(const File& connection) {
  BIO* plain = BIO_new_socket(connection.descriptor(), BIO_NOCLOSE);
  const std::shared_ptr<BIO> stream(tls_ ? BIO_push(BIO_new_ssl(tls_.get(), 0), plain) : plain, BIO_free_all);
  std::string head;
  char byte = 0;
  while (!head.ends_with("\r\n\r\n")) {
    if (BIO_read(stream.get(), &byte, 1) != 1) return;
    head += byte;
  }
  const HttpRequest request = parse_request(head);
  // Closing a connection with a body unread would reset it.
  const auto length = request.headers.find("Content-Length");
  for (int64_t left = length == request.headers.end() ? 0 : std::stoll(length->second); left > 0; --left) {
    if (BIO_read(stream.get(), &byte, 1) != 1) return;
  }
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
  }
  const HttpReply reply = handler_(request);
  const std::string text = serialize_reply(reply);
  BIO_write(stream.get(), text.data(), static_cast<int>(text.size()));
  if (reply.hangs) BIO_read(stream.get(), &byte, 1);
}

}  // namespace dew::test
