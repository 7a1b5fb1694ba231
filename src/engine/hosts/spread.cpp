#include "engine/hosts/spread.h"

#include <algorithm>

#include "base/log.h"
#include "engine/fit_advice.h"
#include "engine/hosts/parcel.h"
#include "system/gpus.h"
#include "system/memory_pools.h"

// Three messages go round. To a survey each rank adds its rooms. A load says which layers go to each room. A second
// load gathers what each rank made of its own, so that all of them load at once.
namespace ochre::hosts {
namespace {

// No rank reads the whole file, so this takes the header, and the start and the end of each tensor.
uint64_t fingerprint_of(const gguf::File& file) {
  constexpr uint64_t sample_bytes = 1024;
  uint64_t sum = 0;
  const auto add = [&](const InputFile& part, uint64_t offset, uint64_t bytes) {
    std::string sample(bytes, '\0');
    part.read(offset, std::as_writable_bytes(std::span(sample)));
    sum = sum * 31 + std::hash<std::string>()(sample);
  };
  std::map<Path, const gguf::Tensor*> firsts;
  for (const gguf::Tensor& tensor : file.tensors) {
    const uint64_t bytes = std::min(sample_bytes, tensor.bytes());
    add(*tensor.file, tensor.offset, bytes);
    add(*tensor.file, tensor.offset + tensor.bytes() - bytes, bytes);
    const gguf::Tensor*& first = firsts[tensor.file->path()];
    if (first == nullptr || tensor.offset < first->offset) first = &tensor;
  }
  for (const auto& [path, first] : firsts) add(*first->file, 0, first->offset);
  return sum;
}

// The shares of -ts count the rooms of the whole job.
Cards open_own_cards(EngineOptions options) {
  options.tensor_split.clear();
  Cards cards = open_cards(options);
  if (!cards.gpus.empty()) return cards;
  const std::optional<uint64_t> free = available_memory(system_root());
  if (!free) throw Error("this host has no GPU, and does not say how much memory is free; mount /proc");
  cards.rooms.push_back({.name = "CPU", .description = "its memory", .free = *free, .is_host = true});
  return cards;
}

// Every room of the job, in the order of the layers.
struct Survey {
  std::vector<Room> rooms;
  std::vector<int> ranks;

  static void add(Message& message, int rank, const Cards& cards) {
    for (const Room& room : cards.rooms) message.put(rank, room.name, room.description, room.free, room.is_host);
  }
  explicit Survey(Message& message) {
    while (message.has_more()) {
      Room& room = rooms.emplace_back();
      message.take(ranks.emplace_back(), room.name, room.description, room.free, room.is_host);
      room.name = std::format("rank {} {}", ranks.back(), room.name);
    }
  }
};

// Users count from rank 0, whose rooms come last.
std::vector<double> shares_by_layer(std::vector<double> shares, const Survey& survey) {
  if (shares.empty()) return shares;
  if (shares.size() != survey.rooms.size()) {
    throw Error("--tensor-split: has {} shares, and the job has {} devices; give one for each, starting with rank 0",
                shares.size(), survey.rooms.size());
  }
  std::ranges::rotate(shares, shares.begin() + std::ranges::count(survey.ranks, 0));
  return shares;
}

Fit fit_job(const Model& model, EngineOptions options, const Survey& survey) {
  if (options.gpu_layers > 0 && options.gpu_layers <= model.layers)
    throw Error("-ngl {}: is for one machine; leave it out, and set each rank's share with -ts", options.gpu_layers);
  options.gpu_layers = all_layers;
  options.tensor_split = shares_by_layer(options.tensor_split, survey);
  Fit fit = fit_model(model, options, survey.rooms);
  if (!fit.fits) {
    const int longest = options.purpose == Purpose::text ? longest_context(model, options, survey.rooms) : 0;
    throw Error("the model does not fit on these hosts. {}. {} a host, or choose a smaller file",
                describe_needs(fit, survey.rooms), longest > 0 ? std::format("Give -c {}, add", longest) : "Add");
  }
  for (const int rank : survey.ranks) {
    if (std::ranges::none_of(fit.portions, [&](const Portion& each) { return survey.ranks[each.room] == rank; }))
      throw Error("rank {} would get none of the {} layers; start fewer ranks, or change -ts", rank, model.layers + 1);
  }
  return fit;
}

struct Assignment {
  int rank;
  int room;  // among the rank's own
  int first_layer;
  int end_layer;
};

Placement load_own(Message order, int rank, const Model& model, const Cards& cards, const EngineOptions& options,
                   ThreadPool& pool) {
  Fit fit;
  std::vector<Assignment> assignments;
  order.take(fit.cache, fit.host_expert_layers, assignments);
  for (const Assignment& each : assignments) {
    if (each.rank == rank)
      fit.portions.push_back(make_portion(model, cards.rooms, each.room, each.first_layer, each.end_layer, fit));
  }
  return load(model, std::move(fit), cards, options, pool);
}

void report(Message& message, int rank, const Placement& placement) {
  for (const StageReport& each : placement.reports()) {
    message.put(rank, each.device, each.description, each.target, each.is_gpu, each.is_real_gpu, each.layers,
                each.footprint, each.host_expert_bytes);
  }
}

std::vector<StageReport> read_reports(Message message) {
  std::vector<StageReport> reports;
  while (message.has_more()) {
    StageReport& each = reports.emplace_back();
    message.take(each.rank, each.device, each.description, each.target, each.is_gpu, each.is_real_gpu, each.layers,
                 each.footprint, each.host_expert_bytes);
  }
  return reports;
}

}  // namespace

Placement spread(Ring& ring, const gguf::File& file, const Model& model, const EngineOptions& options,
                 ThreadPool& pool) {
  const Cards cards = open_own_cards(options);
  const uint64_t fingerprint = fingerprint_of(file);
  ring.send(Message(Subject::survey).put(fingerprint, options.overrides));
  Message answers = ring.receive();
  uint64_t returned = 0;
  ModelOverrides overrides;
  answers.take(returned, overrides);
  Survey::add(answers, 0, cards);
  const Survey survey(answers);

  const Fit fit = fit_job(model, options, survey);
  for (const std::string& note : notes_on(model, options, survey.rooms, fit)) log_line(note);
  std::vector<Assignment> assignments;
  for (const Portion& portion : fit.portions) {
    const int rank = survey.ranks[portion.room];
    const auto first_room = static_cast<int>(std::ranges::find(survey.ranks, rank) - survey.ranks.begin());
    assignments.push_back({rank, portion.room - first_room, portion.first_layer, portion.end_layer});
  }
  ring.send(Message(Subject::load).put(fit.cache, fit.host_expert_layers, assignments));
  Placement placement = load_own(ring.receive(), 0, model, cards, options, pool);
  ring.send(Message(Subject::load));
  placement.remote = read_reports(ring.receive());

  placement.split = "layers:";
  for (const Portion& portion : fit.portions) {
    placement.gpu_layers += portion.on_card ? portion.end_layer - portion.first_layer : 0;
    placement.split += std::format("{} {} {}", &portion == fit.portions.data() ? "" : ",",
                                   survey.rooms[portion.room].name, portion.end_layer - portion.first_layer);
  }
  return placement;
}

bool follow(Ring& ring, const gguf::File& file, const EngineOptions& options) {
  Message survey = ring.receive();
  if (survey.subject() == Subject::farewell) {
    ring.send(std::move(survey));
    return false;
  }
  uint64_t fingerprint = 0;
  ModelOverrides overrides;
  survey.take(fingerprint, overrides);
  if (fingerprint != fingerprint_of(file))
    throw Error("{}: is not the file that rank 0 has; copy that one to every host", file.path.string());
  const Model model = describe_model(file, overrides);
  const Cards cards = open_own_cards(options);
  Survey::add(survey, ring.rank(), cards);
  ring.send(std::move(survey));

  const Message order = ring.receive();
  ring.send(order);
  ThreadPool pool(options.threads);
  Placement placement = load_own(order, ring.rank(), model, cards, options, pool);
  Message reports = ring.receive();
  report(reports, ring.rank(), placement);
  ring.send(std::move(reports));

  Message message = ring.receive();
  for (; message.subject() == Subject::parcel; message = ring.receive()) {
    Parcel parcel = Parcel::unpack(std::move(message));
    parcel.hidden.swap(parcel.run(placement).hidden);
    ring.send(parcel.pack());
  }
  ring.send(std::move(message));
  return true;
}

}  // namespace ochre::hosts
