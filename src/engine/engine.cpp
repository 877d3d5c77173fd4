#include "engine/engine.hpp"

#include <cctype>

#include "engine/container.hpp"
#include "engine/network_fields.hpp"

namespace anyfer {
namespace {

// A reader must understand each section whose tag starts with a capital, and may skip the others.
constexpr const char *kGraph = "GRPH", *kWeights = "WGHT", *kMetadata = "meta", *kDefaults = "dflt", *kTimings = "tune";

FieldWriter write_metadata(const std::map<std::string, std::string>& metadata) {
  FieldWriter writer;
  writer.list(metadata, [&](const auto& entry) {
    writer.string(entry.first);
    writer.string(entry.second);
  });
  return writer;
}

std::map<std::string, std::string> read_metadata(FieldReader reader) {
  std::map<std::string, std::string> metadata;
  reader.list([&] { metadata.insert({reader.string(), reader.string()}); });
  return metadata;
}

FieldWriter write_defaults(const EngineDefaults& defaults) {
  FieldWriter writer;
  writer.list(defaults.shapes, [&](const auto& entry) {
    writer.string(entry.first);
    writer.numbers(entry.second);
  });
  writer.string(defaults.precision ? name_of(*defaults.precision) : "");
  writer.strings(defaults.f32_layers);
  return writer;
}

EngineDefaults read_defaults(FieldReader reader) {
  EngineDefaults defaults;
  reader.list([&] { defaults.shapes.insert({reader.string(), reader.numbers<int64_t>()}); });
  defaults.precision = precision_named(reader.string());
  defaults.f32_layers = reader.strings();
  return defaults;
}

FieldWriter write_timings(const Timings& timings) {
  FieldWriter writer;
  writer.list(timings, [&](const auto& problem) {
    writer.number<uint64_t>(problem.first);
    writer.list(problem.second, [&](const auto& candidate) {
      writer.string(candidate.first);
      writer.number<float>(candidate.second);
    });
  });
  return writer;
}

Timings read_timings(const Sections& sections) {
  Timings timings;
  if (!sections.contains(kTimings)) return timings;
  FieldReader reader(sections.at(kTimings));
  reader.list([&] {
    auto& candidates = timings[reader.number<uint64_t>()];
    reader.list([&] { candidates.insert({reader.string(), reader.number<float>()}); });
  });
  return timings;
}

Engine read_sections(const Sections& sections, const TensorMaker& make_tensor) {
  if (!sections.contains(kGraph) || !sections.contains(kWeights)) fail("it holds no model");
  FieldReader graph(sections.at(kGraph)), weights(sections.at(kWeights));
  Engine engine{.network = read_network(graph, weights, make_tensor), .timings = read_timings(sections)};
  if (!graph.at_end() || !weights.at_end()) fail("there are bytes after the end of the model");
  if (sections.contains(kMetadata)) engine.network.metadata = read_metadata(FieldReader(sections.at(kMetadata)));
  if (sections.contains(kDefaults)) engine.defaults = read_defaults(FieldReader(sections.at(kDefaults)));
  return engine;
}

}  // namespace

std::vector<std::byte> encode_engine(const Network& network, const EngineDefaults& defaults, const Timings& timings) {
  FieldWriter graph;
  std::vector<Bytes> weights;
  write_network(network, graph, weights);
  return pack_pieces({{kGraph, {graph.bytes()}},
                      {kWeights, weights},
                      {kMetadata, {write_metadata(network.metadata).bytes()}},
                      {kDefaults, {write_defaults(defaults).bytes()}},
                      {kTimings, {write_timings(timings).bytes()}}});
}

Engine decode_engine(Bytes file, const TensorMaker& make_tensor) {
  const Sections sections = unpack_sections(file);
  for (const auto& [tag, contents] : sections) {
    if (std::isupper(static_cast<unsigned char>(tag[0])) && tag != kGraph && tag != kWeights) {
      fail("the engine file is from a newer release: it needs a reader that knows the section {:?}", tag);
    }
  }
  return in_context("the engine file is malformed", [&] { return read_sections(sections, make_tensor); });
}

std::vector<std::byte> encode_timings(const Timings& timings) {
  return pack_sections({{kTimings, write_timings(timings).bytes()}});
}

Timings decode_timings(Bytes file) { return read_timings(unpack_sections(file)); }

}  // namespace anyfer
