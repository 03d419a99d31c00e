// One call of a random program. It draws its arguments from its own seed, so that it means the same
// whichever of the other calls are left out.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <random>
#include <span>
#include <string>
#include <vector>

namespace differential {

// Thrown when a call lacks an object to act on, or room for the one that it would make.
struct Skipped {};

class Call {
 public:
  // One argument in `odd_one_in` is unusual or illegal.
  Call(uint64_t seed, uint32_t odd_one_in) : random_(seed), odd_one_in_(odd_one_in) {}

  uint32_t Below(size_t limit) { return random_() % limit; }
  bool IsOdd() { return Below(odd_one_in_) == 0; }

  // OneOf and Set draw an argument, and show it in the call's text. An odd one is marked with "!".
  int64_t OneOf(const char* name, std::initializer_list<int64_t> usual,
                std::initializer_list<int64_t> odd = {}) {
    const bool is_odd = IsOdd() && odd.size() != 0;
    const std::span<const int64_t> values = is_odd ? odd : usual;
    const int64_t value = values[Below(values.size())];
    Show(std::string(name) + (is_odd ? "=!" : "=") + std::to_string(value));
    return value;
  }
  template <class Field>
  void Set(Field& field, const char* name, std::initializer_list<int64_t> usual,
           std::initializer_list<int64_t> odd = {}) {
    field = static_cast<Field>(OneOf(name, usual, odd));
  }

  void Show(const std::string& argument) { arguments_ += " " + argument; }
  void Note(const std::string& outcome) { outcomes_ += " " + outcome; }
  void Note(const char* name, int64_t value) {
    Note(std::string(name) + "=" + std::to_string(value));
  }

  // Notes how a function ended, whether it gives its error or leaves it in errno.
  bool Check(int result) {
    const char* error = strerrorname_np(result > 0 ? result : errno);
    Note(result == 0 ? "ok" : error != nullptr ? error : std::to_string(result));
    errno = 0;
    return result == 0;
  }
  template <class T>
  T* Check(T* made) {
    Check(made != nullptr ? 0 : -1);
    return made;
  }

  // Takes over the outcomes of a part of this call, and its arguments if they are news.
  void Absorb(const Call& part, bool with_arguments) {
    if (with_arguments) arguments_ += part.arguments_;
    outcomes_ += part.outcomes_;
  }

  std::string Text() const { return arguments_ + " ->" + outcomes_; }

 private:
  std::mt19937_64 random_;
  uint32_t odd_one_in_;
  std::string arguments_, outcomes_;
};

// Objects of one type. They are named by their places, such as "qp2", and never by their numbers.
template <class T>
class Places {
 public:
  Places(const char* name, size_t count) : name_(name), places_(count) {}

  T*& Vacant(Call& call) {
    return Find(call, [](T* each) { return each == nullptr; });
  }
  T*& Any(Call& call) {
    return AnyThat(call, [](T*) { return true; });
  }
  template <class Fits>
  T*& AnyThat(Call& call, Fits fits) {
    return Find(call, [&](T* each) { return each != nullptr && fits(each); });
  }
  T* AnyOrNone(Call& call, uint32_t one_in) {
    const bool is_empty = std::ranges::count(places_, nullptr) == std::ssize(places_);
    return call.Below(one_in) == 0 && !is_empty ? Any(call) : nullptr;
  }

  template <class Destroy>
  void DestroyAny(Call& call, Destroy destroy) {
    T*& place = Any(call);
    if (call.Check(destroy(place))) place = nullptr;
  }

  size_t IndexOf(const T* object) const {
    return std::ranges::find(places_, object) - places_.begin();
  }
  std::string NameOf(const T* object) const {
    const size_t index = IndexOf(object);
    return name_ + (index < places_.size() ? std::to_string(index) : "?");
  }
  std::vector<T*>& all() { return places_; }

 private:
  template <class Fits>
  T*& Find(Call& call, Fits fits) {
    const size_t start = call.Below(places_.size());
    for (size_t step = 0; step < places_.size(); ++step) {
      const size_t index = (start + step) % places_.size();
      if (!fits(places_[index])) continue;
      call.Show(name_ + std::to_string(index));
      return places_[index];
    }
    throw Skipped{};
  }

  std::string name_;
  std::vector<T*> places_;
};

}  // namespace differential
