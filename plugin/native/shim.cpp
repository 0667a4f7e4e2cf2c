// An IREE plugin whose flags and passes are all declared from Python (convgemm/_bridge.py).
#include <deque>
#include <list>
#include <mutex>
#include <vector>

#include "host.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

using ActivateCallback = bool (*)();
using RunCallback = bool (*)(const char *pass, void *op, const char **flags, size_t numFlags);

struct Flag {
  std::string name, help;
  bool isSwitch, on;
  std::string text;
};

struct PythonPass {
  std::string name, summary;
  bool beforeInputConversion;
};

struct Session;

const std::string pluginId = "convgemm", heading = "convgemm options", noDescription;
host::Category category{heading, noDescription};
host::Functions compiler;
host::PluginInfo info;
ActivateCallback activateInPython;
RunCallback runInPython;

// Deques, because the compiler keeps pointers to the items.
std::deque<Flag> commandLineFlags;
std::deque<PythonPass> passes;

bool hasCommandLine;
std::mutex sessionsMutex;
std::list<Session *> sessions;

host::Pass *createPass(PythonPass &pass);

void bindFlags(host::Binder &binder, std::deque<Flag> &flags) {
  for (Flag &flag : flags) {
    if (flag.isSwitch)
      compiler.bindSwitch(&binder, flag.name, flag.on, flag.help, &category);
    else
      compiler.bindString(&binder, flag.name, flag.text, flag.help, &category);
  }
}

void addPasses(void *passManager, bool beforeInputConversion) {
  for (PythonPass &pass : passes)
    if (pass.beforeInputConversion == beforeInputConversion)
      compiler.addPass(passManager, createPass(pass));
}

struct Session : host::Session {
  explicit Session(host::Binder &binder) : binder(binder), flags(commandLineFlags) {
    bindFlags(binder, flags);
    std::lock_guard lock(sessionsMutex);
    sessions.push_back(this);
  }
  ~Session() override {
    std::lock_guard lock(sessionsMutex);
    sessions.remove(this);
  }
  bool onActivate() override { return activateInPython(); }
  void extendInputConversionPreprocessingPassPipeline(void *passManager, int) override {
    addPasses(passManager, /*beforeInputConversion=*/true);
  }
  void extendPreprocessingPassPipeline(void *passManager) override {
    addPasses(passManager, /*beforeInputConversion=*/false);
  }
  host::Binder &binder;
  std::deque<Flag> flags;
};

struct Registration : host::Registration {
  Registration() { id = pluginId; }
  void initializeCLI() override {
    hasCommandLine = true;
    host::Binder commandLine;
    bindFlags(commandLine, commandLineFlags);
  }
  std::unique_ptr<host::Session> createUninitializedSession(host::Binder &binder) override {
    return std::make_unique<Session>(binder);
  }
};

Session *sessionOf(void *op) {
  std::lock_guard lock(sessionsMutex);
  for (Session *session : sessions)
    if (session->context == compiler.contextOf(op)) return session;
  // iree-opt makes one session from its command line and never gives it a context.
  return hasCommandLine && !sessions.empty() ? sessions.front() : nullptr;
}

// Every flag that applies to `op`, ours and IREE's, as "--name=value".
std::vector<std::string> flagsFor(void *op) {
  Session *session = sessionOf(op);
  if (!session) return {};
  host::StringList list = compiler.printFlags(&session->binder, /*changedOnly=*/false);
  return {list.items, list.items + list.size};
}

void runPass(void *op, void *handle, void *pass) {
  std::vector<std::string> flags = flagsFor(op);
  std::vector<const char *> words;
  for (const std::string &flag : flags) words.push_back(flag.c_str());
  if (!runInPython(static_cast<PythonPass *>(pass)->name.c_str(), op, words.data(), words.size()))
    compiler.failPass(handle);
}

host::Pass *createPass(PythonPass &pass) {
  static const std::string anchor = "builtin.module";
  auto nothing = [](void *) {};
  auto share = [](void *userData) { return userData; };
  return compiler.createPass(/*typeId=*/&pass, pass.name, pass.name, pass.summary, anchor, 0,
                             nullptr, {nothing, nothing, nullptr, share, runPass}, &pass);
}

bool registerWith(void *registrar) {
  compiler.registerPlugin(registrar, std::make_unique<Registration>());
  return true;
}

}  // namespace

// Python calls these three before the compiler starts.
EXPORT void convgemm_connect(uint64_t abiHash, const host::Functions *functions,
                             ActivateCallback activate, RunCallback run) {
  info = {abiHash, pluginId.c_str(), CONVGEMM_VERSION, registerWith};
  compiler = *functions;
  activateInPython = activate;
  runInPython = run;
  compiler.registerCategory(&category);
}

EXPORT void convgemm_add_switch(const char *name, const char *help, bool on) {
  commandLineFlags.push_back({name, help, /*isSwitch=*/true, on, ""});
}

EXPORT void convgemm_add_string(const char *name, const char *help, const char *text) {
  commandLineFlags.push_back({name, help, /*isSwitch=*/false, false, text});
}

// Python calls this for each pass in order, before the first pipeline is built.
EXPORT void convgemm_add_pass(const char *name, const char *summary, bool beforeInputConversion) {
  PythonPass &pass = passes.emplace_back(PythonPass{name, summary, beforeInputConversion});
  compiler.registerPass([&pass] { return std::unique_ptr<host::Pass>(createPass(pass)); });
}

// The compiler's plugin loader calls this. Without Python in the process there is no plugin.
EXPORT const host::PluginInfo *iree_get_compiler_plugin_info() {
  return info.registerWith ? &info : nullptr;
}
