#include "backends/device/resident.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>
#include <utility>

#include "backends/device/pack.h"
#include "backends/device/partition.h"
#include "base/log.h"

namespace ochre::gpu {

static_assert(page_keys == page_positions);
constexpr int alignment = 256;

Resident::Resident(const Plan& plan, const Capacity& capacity) {
  // The host's experts take turns in one place, at the start.
  for (const Experts* experts : plan.all<Experts>()) {
    if (!experts->on_host) continue;
    for (const Matrix& stack : {experts->gate.matrix, experts->up.matrix, experts->down.matrix}) {
      offsets_[stack.get()] = 0;
      bytes_ = std::max<uint64_t>(bytes_, round_up(PackedShape(*stack).bytes(), alignment));
    }
  }
  for (const Matrix& matrix : plan.matrices()) {
    if (offsets_.contains(matrix.get())) continue;
    const PackedShape shape(*matrix);
    add(matrix.get(), shape.bands, shape.band_bytes(),
        [matrix](int band, std::span<std::byte> into) { pack_band(*matrix, band, into); });
    contents_.back().is_matrix = true;
  }
  for (const Step* step : plan.all_steps()) {
    for (const std::vector<float>* vector : uses_of(*step).vectors) add(*vector);
  }
  weight_bytes_ = bytes_;

  for (const DeltaNet* net : plan.all<DeltaNet>()) {
    reserve(net, sizeof(float) * delta_state_floats * net->value_heads * capacity.states);
  }
  for (const Attend* attend : plan.all<Attend>()) {
    reserve(attend, uint64_t{1} * capacity.pages_of(*attend) * attend->kv_heads * page_bytes(*attend));
    const Rotation* rotation = attend->rotation.get();
    if (offsets_.contains(rotation)) continue;
    const size_t floats = 2 * rotation->pairs();
    add(rotation, capacity.pages * page_keys, floats * sizeof(float), [=](int position, std::span<std::byte> into) {
      rotation->factors(position, {reinterpret_cast<float*>(into.data()), floats});
    });
  }
}

uint64_t Resident::reserve(const void* owner, uint64_t bytes) {
  offsets_[owner] = bytes_;
  return std::exchange(bytes_, bytes_ + round_up(bytes, alignment));
}

void Resident::add(const void* owner, int units, size_t unit_bytes, decltype(Content::fill) fill) {
  contents_.push_back({reserve(owner, units * unit_bytes), units, unit_bytes, std::move(fill)});
}

void Resident::add(const std::vector<float>& vector) {
  if (vector.empty()) return;
  add(&vector, 1, vector.size() * sizeof(float),
      [&vector](int, std::span<std::byte> into) { std::memcpy(into.data(), vector.data(), into.size()); });
}

std::byte* Resident::address_of(uint64_t offset) const {
  const auto& [start, address] = *std::prev(allocations_.upper_bound(offset));
  return address + (offset - start);
}

Resident::Pieces Resident::pieces(const Matrix& matrix) const {
  const auto found = pieces_.find(offsets_.at(matrix.get()));
  return found != pieces_.end() ? found->second : Pieces{};
}

// An allocation ends between two items, or between two bands of a matrix that is larger than any.
void Resident::allocate(Queue& stream) {
  const uint64_t largest = stream.largest_allocation() / alignment * alignment;
  std::set<uint64_t> ends = {bytes_};
  for (const auto& [owner, offset] : offsets_) ends.insert(offset);
  for (const Content& content : contents_) {
    if (!content.is_matrix || content.units * content.unit_bytes <= largest || content.unit_bytes > largest) continue;
    const auto bands = static_cast<int>(largest / content.unit_bytes);
    pieces_[content.offset].bands = bands;
    for (int band = bands; band < content.units; band += bands) ends.insert(content.offset + band * content.unit_bytes);
  }
  for (uint64_t start = 0; allocations_.empty() || start < bytes_;) {
    const uint64_t end = *std::prev(ends.upper_bound(start + std::min(largest, bytes_)));
    if (end == start && start < bytes_) {
      throw Error("the driver allows {} in one allocation, and {} needs {}; {}", byte_count(largest),
                  start < weight_bytes_ ? "a layer's weights" : "a layer's cache",
                  byte_count(*ends.upper_bound(start) - start),
                  start < weight_bytes_ ? "use -ngl in place of --n-cpu-moe" : "lower -c");
    }
    allocations_[start] = stream.allocate<std::byte>(end - start, 0);
    start = end;
  }
  for (const Content& content : contents_) {
    if (!pieces_.contains(content.offset)) continue;
    auto& [bands, addresses] = pieces_[content.offset];
    const std::span<uint64_t> list = stream.allocate_pinned<uint64_t>(divide_up(content.units, bands));
    for (size_t i = 0; i < list.size(); ++i)
      list[i] = std::bit_cast<uint64_t>(address_of(content.offset + i * bands * content.unit_bytes));
    auto* on_card = stream.allocate<uint64_t>(list.size());
    stream.upload(on_card, list);
    addresses = on_card;
  }
}

void Resident::load(Queue& stream, ThreadPool& pool) {
  allocate(stream);
  size_t buffer_bytes = std::min<uint64_t>(bytes_, 8 << 20);
  for (const Content& content : contents_) buffer_bytes = std::max(buffer_bytes, content.unit_bytes);
  const std::span<std::byte> buffer = stream.allocate_pinned<std::byte>(buffer_bytes);

  for (const Content& content : contents_) {
    const size_t unit_bytes = content.unit_bytes;
    const auto at_once = static_cast<int>(buffer.size() / unit_bytes);
    const int piece = pieces_.contains(content.offset) ? pieces_[content.offset].bands : content.units;
    for (int first = 0, count = 0; first < content.units; first += count) {
      count = std::min({at_once, content.units - first, piece - first % piece});
      pool.for_each(count, [&](int i, int) { content.fill(first + i, buffer.subspan(i * unit_bytes, unit_bytes)); });
      stream.upload(address_of(content.offset + first * unit_bytes), buffer.first(count * unit_bytes));
      stream.wait();
    }
  }
}

}  // namespace ochre::gpu
