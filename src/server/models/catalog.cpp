#include "server/models/catalog.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "import/import.hpp"
#include "server/models/repository.hpp"

namespace anyfer::server {
namespace {

std::string announcement_of(ServedModel& model) {
  std::string line = text("model: {} version {}, {}, ", model.name(), model.version(), model.precision());
  if (!model.is_detector()) return line + text("for tensors only ({})", model.why_no_detector());
  const std::string& note = model.detector().recognition().note_on_names;
  return line + text("a detector{}", note.empty() ? "" : " (" + note + ")");
}

}  // namespace

Catalog::Catalog(const Hosting& hosting, const std::vector<ModelFile>& files, std::string repository)
    : hosting_(hosting), repository_(std::move(repository)), health_(hosting) {
  const std::vector<std::string> folders = repository_.empty() ? std::vector<std::string>() : list_folders(repository_);
  for (const auto& [name, path] : files) {
    if (std::ranges::count(files, name, &ModelFile::name) + std::ranges::count(folders, name) > 1) {
      fail("two models are called '{}'; NAME=FILE gives one another name", name);
    }
  }
  for (const auto& [name, path] : files) reload(entries_.emplace_back(Entry{name, path}));
  follow_repository();
  for (Entry& entry : entries_) {
    if (entry.origin == Entry::Origin::repository) try_to_reload(entry);
  }
  if (all().empty()) fail("{} holds no model that can be served, as NAME/1/model.onnx", repository_);
}

Catalog::Shared Catalog::find(std::string_view name, std::string_view version) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  if (entry == entries_.end()) reject(Status::not_found, "Request for unknown model: '{:.200}' is not found", name);
  if (entry->versions.empty()) {
    reject(Status::not_found, "Request for unknown model: '{}' has no available versions: {}", name, entry->problem);
  }
  for (const auto& [number, model] : entry->versions) {
    if (version.empty() || version == model->version()) return model;
  }
  reject(Status::not_found, "Request for unknown model: '{}' version {:.40} is not found", name, version);
}

Catalog::Shared Catalog::find_detector(std::string_view name) const {
  if (!name.empty()) return find(name);
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : entries_) {
    if (!entry.versions.empty() && entry.versions.begin()->second->is_detector()) return entry.versions.begin()->second;
  }
  reject(Status::not_found, "none of the server's models is a detector");
}

std::vector<Catalog::Shared> Catalog::all() const {
  std::vector<Shared> models;
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : entries_) {
    for (const auto& [number, model] : entry.versions) models.push_back(model);
  }
  return models;
}

std::vector<ModelState> Catalog::index() const {
  std::vector<ModelState> states;
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.versions.empty()) states.push_back({entry.name, "", false, entry.problem});
    for (const auto& [number, model] : entry.versions)
      states.push_back({entry.name, model->version(), true, entry.problem});
  }
  return states;
}

void Catalog::refresh() {
  const std::scoped_lock lock(changing_);
  follow_repository();
  for (Entry& entry : entries_) {
    if (entry.origin == Entry::Origin::upload || entry.is_unloaded) continue;
    Stamps now = entry.tried;
    now.try_emplace(entry.path);
    for (auto& [path, stamp] : now) stamp = stamp_of(path);
    const bool has_settled = std::exchange(entry.seen, now) == now;
    if (has_settled && now != entry.tried) try_to_reload(entry);
  }
}

void Catalog::follow_repository() {
  if (repository_.empty()) return;
  std::vector<std::string> names;
  try {
    names = list_folders(repository_);
  } catch (const Error&) {
    return;  // A mount that is away for a moment does not unload everything.
  }
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const bool is_listed = std::erase(names, entry->name) > 0;
    if (is_listed || entry->origin != Entry::Origin::repository) {
      ++entry;
      continue;
    }
    install(*entry, {}, "its folder has gone");
    hosting_.inform(text("{} is unloaded, as its folder has gone", entry->name));
    const std::scoped_lock lock(mutex_);
    entry = entries_.erase(entry);
  }
  const std::scoped_lock lock(mutex_);
  for (const std::string& name : names) {
    entries_.push_back({name, text("{}/{}", repository_, name), Entry::Origin::repository, {}, "it is not loaded yet"});
  }
}

Catalog::Shared Catalog::make(const Entry& entry, std::shared_ptr<Model> model, ModelConfig config, int64_t version) {
  config.name = entry.name;
  const Shared old = entry.versions.contains(version) ? entry.versions.at(version) : nullptr;
  auto made =
      std::make_shared<ServedModel>(std::move(model), std::move(config), version,
                                    old ? old->statistics() : std::make_shared<Statistics>(), hosting_, health_);
  const bool must_detect = entry.origin == Entry::Origin::upload ||
                           (!entry.versions.empty() && entry.versions.begin()->second->is_detector());
  if (must_detect && !made->is_detector()) fail("it is no detector: {}", made->why_no_detector());
  return made;
}

void Catalog::reload(Entry& entry) {
  // The stamps are taken first, so that a file which changes during the load is loaded again.
  entry.tried.try_emplace(entry.path);
  for (auto& [path, stamp] : entry.tried) stamp = stamp_of(path);
  const RepositoryModel source = entry.origin == Entry::Origin::repository ? read_repository_model(entry.path)
                                                                           : RepositoryModel{{}, {{1, entry.path}}};
  Versions versions;
  std::vector<std::string> files{entry.path, hosting_.detector.labels_path.value_or("")};
  for (const auto& [version, path] : source.files) {
    // It serves on while its file is written to.
    auto model = std::make_shared<Model>(path, hosting_.cut, Model::Weights::in_memory);
    std::ranges::copy(model->files(), std::back_inserter(files));
    versions[version] = make(entry, std::move(model), source.config, version);
  }
  for (const std::string& path : files) entry.tried.try_emplace(path, stamp_of(path));
  install(entry, std::move(versions), "");
  if (const std::set<std::string>& ignored = source.config.ignored; !ignored.empty()) {
    hosting_.inform(text("{}: these hints of its configuration are ignored: {}", entry.name,
                         joined({ignored.begin(), ignored.end()}, ", ")));
  }
}

void Catalog::try_to_reload(Entry& entry) {
  try {
    reload(entry);
  } catch (const std::exception& error) {
    hosting_.warn(
        text("{} {}: {}", entry.name, entry.versions.empty() ? "is not served" : "stays as it was", error.what()));
    const std::scoped_lock lock(mutex_);
    entry.problem = error.what();
  }
}

/// The old versions are destroyed outside the lock, as that waits for the devices.
void Catalog::install(Entry& entry, Versions versions, std::string problem) {
  {
    const std::scoped_lock lock(mutex_);
    entry.versions.swap(versions);
    entry.problem = std::move(problem);
  }
  for (const auto& [number, model] : entry.versions) hosting_.inform(announcement_of(*model));
}

Catalog::Entry& Catalog::entry_called(std::string_view name) {
  follow_repository();
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  if (entry == entries_.end()) reject(Status::invalid, "there is no model '{:.200}' to load or unload", name);
  return *entry;
}

void Catalog::load(std::string_view name) {
  const std::scoped_lock lock(changing_);
  Entry& entry = entry_called(name);
  if (entry.origin == Entry::Origin::upload) reject(Status::invalid, "'{}' was uploaded, and has no file", name);
  entry.is_unloaded = false;
  try_to_reload(entry);
  if (!entry.problem.empty()) reject(Status::invalid, "failed to load '{}': {}", name, entry.problem);
}

void Catalog::unload(std::string_view name) {
  const std::scoped_lock lock(changing_);
  Entry& entry = entry_called(name);
  entry.is_unloaded = true;
  install(entry, {}, "unloaded");
  hosting_.inform(entry.name + " is unloaded");
}

void Catalog::upload(const std::string& name, std::string_view file) {
  constexpr int kMaxUploads = 4;
  const std::scoped_lock lock(changing_);
  const size_t hash = std::hash<std::string_view>()(file);
  auto entry = std::ranges::find(entries_, name, &Entry::name);
  const bool is_new = entry == entries_.end();
  if (!is_new && entry->origin != Entry::Origin::upload)
    reject(Status::forbidden, "an upload cannot replace '{}'", name);
  if (!is_new && entry->upload_hash == hash && !entry->versions.empty()) return;
  if (is_new && std::ranges::count(entries_, Entry::Origin::upload, &Entry::origin) == kMaxUploads) {
    reject(Status::forbidden, "the server already holds {} uploaded models", kMaxUploads);
  }
  const Entry fresh{.name = name, .origin = Entry::Origin::upload};
  const Shared made = blaming_the_request([&] {
    auto model = std::make_shared<Model>(name, import_from_memory(std::as_bytes(std::span(file))));
    return make(is_new ? fresh : *entry, std::move(model), {}, 1);
  });
  if (is_new) {
    const std::scoped_lock list_lock(mutex_);
    entry = entries_.insert(entry, fresh);
  }
  entry->upload_hash = hash;
  install(*entry, {{1, made}}, "");
}

bool Catalog::is_uploaded(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  return entry != entries_.end() && entry->origin == Entry::Origin::upload;
}

}  // namespace anyfer::server
