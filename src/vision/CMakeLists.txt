find_package(Freetype REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(yaml-cpp REQUIRED)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(webp REQUIRED IMPORTED_TARGET libwebp libwebpdemux)
find_file(ANYFER_FONT SourceCodePro-Semibold.ttf PATH_SUFFIXES fonts REQUIRED DOC "The font of painted labels")

anyfer_module(vision FOLDERS accuracy codecs details heads hub outputs pipeline sources tracking video
              PUBLIC anyfer_runtime
              PRIVATE Freetype::Freetype JPEG::JPEG PNG::PNG PkgConfig::exif PkgConfig::webp
                      nlohmann_json::nlohmann_json Threads::Threads yaml-cpp::yaml-cpp)
anyfer_embed(anyfer_vision anyfer_font ${ANYFER_FONT})
