#include "backends/gpu/backend.h"
#include "backends/gpu/launches.h"

namespace ochre::gpu {

std::unique_ptr<Backend> make_backend(const Gpu& gpu, const Plan& plan, const Capacity& capacity, ThreadPool& pool,
                                      const Options& options) {
  // The runner keeps `make_launcher`, and so the geometry, for as long as the launches.
  const auto geometry =
      options.geometry ? options.geometry : std::make_shared<Geometry>(default_geometry(gpu, options.route));
  auto host_experts = plan.has_host_experts() ? options.make_host_experts(plan, pool) : nullptr;
  auto stream = std::make_unique<Stream>(gpu, options.route);
  const auto make_launcher = [&plan, geometry, &stream = *stream](const Resident& resident, const Scratch& scratch,
                                                                  const HostExperts* host) {
    auto launches = std::make_unique<Launches>(plan, resident, scratch, *geometry, stream, host);
    launches->load_modules();
    return launches;
  };
  return make_backend({std::move(host_experts), std::move(stream), make_launcher, options.graphs}, plan, capacity,
                      pool);
}

}  // namespace ochre::gpu
