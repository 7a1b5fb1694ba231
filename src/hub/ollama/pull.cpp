#include "hub/ollama/pull.h"

#include "base/log.h"
#include "hub/json.h"
#include "hub/ollama/stores.h"
#include "hub/settings.h"

namespace ochre::hub {
namespace {

// With no token: Hugging Face's is for Hugging Face alone.
Settings registry_settings(const OllamaName& name) {
  const std::string mirror = lower_case(name.host) == ollama_host ? variable({"OCHRE_OLLAMA_REGISTRY"}) : "";
  Settings settings = read_network_settings(mirror, "https://" + name.host);
  settings.accepted_type = "application/vnd.docker.distribution.manifest.v2+json, */*";
  settings.uses_bearer_challenges = true;
  settings.access_cure = "check the name, or get a private model with `ollama pull`, whose copy ochre then uses";
  settings.cache_variable = "OCHRE_OLLAMA_CACHE";
  return settings;
}

std::string fetch_manifest(Client& client, const OllamaName& name) {
  const std::string path = std::format("v2/{}/{}/manifests/{}", name.space, name.model, name.tag);
  std::string text;
  try {
    client.request_with_retries(path, &text, largest_manifest);
    Json::parse(text, path)["schemaVersion"].integer();
  } catch (const RequestFailure&) {
    throw;
  } catch (const Error&) {  // such as a captive portal's page, which is equivalent to no network
    throw RequestFailure(client.url(path) + ": the server does not answer like a registry; check the network", false);
  }
  return text;
}

Path find_or_download(const OllamaStores& stores, const OllamaName& name, Asking asking) {
  const Settings settings = registry_settings(name);
  const std::optional<OllamaEntry> local = stores.find(name);
  const bool offline = asking == Asking::never || settings.offline;
  if (local && (offline || asking == Asking::if_missing)) return local->path;
  if (offline) {
    throw Error("{}: is neither in {} nor in Ollama's store; download it without --offline or HF_HUB_OFFLINE",
                name.text(), stores.folder().string());
  }
  Client client(settings);
  if (local) client.disable_retries();
  try {
    const std::string text = fetch_manifest(client, name);
    const Manifest latest = parse_manifest(text, name.text());
    return local && load_manifest(local->path) == latest ? local->path : stores.add(client, name, text);
  } catch (const RequestFailure& failure) {
    if (!local) throw;
    log("{}; using the copy on this machine", failure.cause());
    return local->path;
  }
}

}  // namespace

Located pull_ollama(std::string_view name, Asking asking) {
  const OllamaName parsed = OllamaName::parse(name);
  try {
    const OllamaStores stores;
    return stores.open(find_or_download(stores, parsed, asking), parsed.text());
  } catch (const std::filesystem::filesystem_error& error) {
    throw Error("{}: cannot use the cache: {}; free some space or set OCHRE_OLLAMA_CACHE to another folder",
                error.path1().string(), error.code().message());
  }
}

}  // namespace ochre::hub
