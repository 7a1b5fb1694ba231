#include "engine/hosts/parcel.h"

namespace ochre::hosts {

Message Parcel::pack() const {
  std::vector<Row> bare = rows;
  for (Row& row : bare) {
    row.want = Want::nothing;
    row.sampling = nullptr;
  }
  Message message(Subject::parcel);
  message.put(copies, bare, pages, window_pages, hidden);
  return message;
}

Parcel Parcel::unpack(Message message) {
  Parcel parcel;
  message.take(parcel.copies, parcel.rows, parcel.pages, parcel.window_pages, parcel.hidden);
  return parcel;
}

Output& Parcel::run(Placement& placement, std::span<Profile> profiles) const {
  for (const auto& [from, to, in_window] : copies) placement.copy_page(from, to, in_window);
  return placement.run({rows, pages, hidden, window_pages}, profiles);
}

}  // namespace ochre::hosts
