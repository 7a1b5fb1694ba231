// The archives give libcurl this in place of libpsl, which would bring 36 MB of ICU, and a libstdc++ that would hide
// the system's from the GPU's driver. libcurl uses the list of public suffixes only to judge cookies, and ochre takes
// none. These say that there is no list, and that no cookie is acceptable.
extern "C" {

const void* psl_builtin() {
  return nullptr;
}

void* psl_latest(const char* /*file*/) {
  return nullptr;
}

void psl_free(void* /*list*/) {}

int psl_check_version_number(int /*version*/) {
  return 0;
}

int psl_is_cookie_domain_acceptable(const void* /*list*/, const char* /*host*/, const char* /*domain*/) {
  return 0;
}

int psl_is_public_suffix(const void* /*list*/, const char* /*domain*/) {
  return 1;
}
}
