#include "tools/doctor.h"

#include <algorithm>

#include "base/error.h"
#include "cli/card_json.h"
#include "cli/commands.h"
#include "system/platform.h"

namespace ochre::cli {
namespace {

const char* status_of(Verdict verdict) {
  if (verdict == Verdict::ok) return "ok";
  if (verdict == Verdict::warning) return "warning";
  return verdict == Verdict::withheld ? "withheld" : "failed";
}

const char* status_of(const Examination& result, size_t check) {
  return check < result.findings.size() ? status_of(result.findings[check].verdict) : "skipped";
}

bool has_failed(const Examination& result) {
  return !result.is_ready() && result.findings.back().verdict != Verdict::withheld;
}

std::string title_of(const gpu::Card& card) {
  std::string title = card.gpu ? std::format("{} ({})", card.gpu->name, card.description) : card.description;
  return card.pci_address.empty() ? title : title + " at " + card.pci_address;
}

std::string summary(const std::vector<Examination>& results, const Platform& platform) {
  if (const auto failed = std::ranges::find_if(results, has_failed); failed != results.end()) {
    return std::format("{} fails the check of its {}: {}", title_of(failed->card), failed->last_check(),
                       failed->findings.back().describe());
  }
  if (const auto count = std::ranges::count_if(results, &Examination::is_ready); count > 0)
    return std::format("{} GPU{} ready", count, count == 1 ? " is" : "s are");
  std::string text = "There is no AMD or NVIDIA GPU, so models run on the CPU";
  if (platform.system == "Windows") text += ". If there is one, install its maker's driver";
  if (platform.is_wsl) text += ". If Windows has one, update its driver there and run `wsl --update`";
  if (const std::string fault = gpu::named_library_fault(); !fault.empty()) text += ". First mend this: " + fault;
  return text;
}

void print_platform(const Platform& platform) {
  print("{} {}{}{}{}\n\n", platform.system, platform.kernel.empty() ? "of an unknown version" : platform.kernel,
        platform.distribution.empty() ? "" : ", " + platform.distribution, platform.is_wsl ? ", under WSL2" : "",
        platform.container.empty() ? "" : std::format(", in a {} container", platform.container));
}

void print_latest(const Examination& result) {
  const std::vector<std::string_view> checks = doctor_checks();
  const size_t done = result.findings.size();
  const Finding& finding = result.findings.back();
  if (done == 1) print("{}{}\n", title_of(result.card), result.card.target.empty() ? "" : ", " + result.card.target);
  print("  {:<8}  {:<15}  {}\n", status_of(result, done - 1), result.last_check(), printable(finding.detail));
  if (!finding.cure.empty()) print("{:29}cure: {}\n", "", finding.cure);
  if (!finding.command.empty()) print("{:29}$ {}\n", "", finding.command);
  if (result.passed() && done < checks.size()) return;
  for (size_t i = done; i < checks.size(); ++i) print("  {:<8}  {}\n", status_of(result, i), checks[i]);
  if (result.vulkan)
    print("  {:<8}  {:<15}  {}\n", status_of(result.vulkan->verdict), "Vulkan", printable(result.vulkan->describe()));
  print("\n");
}

Json to_json(const std::vector<Examination>& results, const Platform& platform) {
  const std::vector<std::string_view> checks = doctor_checks();
  Json cards = Json::array();
  Json first_failure;
  for (const Examination& result : results) {
    Json card = identify(result.card);
    card["usable"] = result.is_ready();
    card["vulkan"] = result.vulkan ? explain("Vulkan", *result.vulkan) : Json();
    if (result.vulkan) card["vulkan"]["status"] = status_of(result.vulkan->verdict);
    card["bandwidth_bytes_per_second"] = or_null(result.bandwidth);
    for (size_t i = 0; i < checks.size(); ++i) {
      Json check = i < result.findings.size() ? explain(checks[i], result.findings[i]) : Json{{"check", checks[i]}};
      check["status"] = status_of(result, i);
      card["checks"].push_back(check);
    }
    cards.push_back(card);
    if (!first_failure.is_null() || !has_failed(result)) continue;
    first_failure = explain(result.last_check(), result.findings.back());
    first_failure["pci_address"] = or_null(result.card.pci_address);
  }
  const Json system = {{"name", platform.system},
                       {"kernel", or_null(platform.kernel)},
                       {"distribution", or_null(platform.distribution)},
                       {"container", or_null(platform.container)},
                       {"wsl", platform.is_wsl}};
  return {{"version", 1},
          {"ok", first_failure.is_null()},
          {"summary", summary(results, platform)},
          {"first_failure", first_failure},
          {"system", system},
          {"cards", cards}};
}

}  // namespace

void doctor_command(Arguments arguments) {
  std::string wanted;
  bool json = false;
  Flags flags(
      "doctor [--device NAME] [--json]",
      "Checks each GPU's driver, device nodes, access, variables, runtime library and code object, then runs a\n"
      "test kernel and measures bandwidth. Fails if a GPU is present and unusable, and says how to cure it.");
  flags.add_text("-dev --device NAME", "Only these cards: names, indexes or PCI addresses (all)", wanted);
  flags.add_switch("--json", "Print JSON", json);
  flags.parse(arguments);

  const Platform platform = read_platform(system_root());
  if (!json) print_platform(platform);
  const std::vector<Examination> results = examine_cards(wanted, [&](const Examination& result) {
    if (!json) print_latest(result);
  });
  if (json) print_json(to_json(results, platform));
  if (std::ranges::any_of(results, has_failed)) throw Error("{}", summary(results, platform));
  if (!json) print("{}.\n", summary(results, platform));
}

}  // namespace ochre::cli
