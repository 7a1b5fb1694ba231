find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

ochre_layer(hub ochre_text ochre_weights CURL::libcurl OpenSSL::Crypto)
