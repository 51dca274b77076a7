#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace dew::grammar {

/// Shares immutable values between threads. When their `cost` passes the limit, it starts afresh.
template <class Key, class Value>
class BoundedCache {
 public:
  explicit BoundedCache(int64_t limit) : limit_(limit) {}

  /// `make` runs outside the lock, so two threads may both make a value, and they must be equal.
  template <class Make>
  std::shared_ptr<const Value> get(const Key& key, const Make& make) {
    std::unique_lock lock(mutex_);
    if (const auto found = values_.find(key); found != values_.end()) return found->second;
    lock.unlock();
    std::shared_ptr<const Value> value = make();
    lock.lock();
    cost_ += value->cost;
    if (cost_ > limit_) {
      values_.clear();
      cost_ = value->cost;
    }
    return values_.try_emplace(key, std::move(value)).first->second;
  }

 private:
  int64_t limit_;
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<const Value>> values_;
  int64_t cost_ = 0;
};

}  // namespace dew::grammar
