// The part of libIREECompiler.so's binary interface that the shim relies on.
// The wheel ships no headers, so this restates it: the order of members and of
// virtual functions matters, their names do not. See docs/iree-releases.md.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <string>

static_assert(sizeof(std::string) == 32, "needs libstdc++ with the C++11 ABI");

namespace host {

// llvm::StringRef, llvm::cl::desc and MlirStringRef, which are all passed alike.
struct StringRef {
  StringRef(const std::string &text) : data(text.data()), size(text.size()) {}
  const char *data;
  size_t size;
};

// llvm::SmallVector<std::string>.
struct StringList {
  ~StringList() {
    std::destroy_n(items, size);
    if (static_cast<void *>(items) != inlineItem) free(items);
  }
  std::string *items;
  uint32_t size, capacity;
  char inlineItem[sizeof(std::string)];
};

// llvm::cl::OptionCategory: a heading in --help.
struct Category {
  StringRef name, description;
};

// OptionsBinder. An all-zero one stands for the process's command line.
struct Binder {
  void *fields[16] = {};
};

// mlir::Pass.
struct Pass {
  virtual ~Pass() = default;
};

// MlirExternalPassCallbacks.
struct PassCallbacks {
  void (*construct)(void *userData);
  void (*destruct)(void *userData);
  void *initialize;
  void *(*clone)(void *userData);
  void (*run)(void *op, void *pass, void *userData);
};

// AbstractPluginSession: one for each compiler session.
struct Session {
  virtual ~Session() = default;
  virtual void registerDialects(void *) {}
  virtual void extendInputConversionPreprocessingPassPipeline(void *passManager, int) = 0;
  virtual void populateCustomInputConversionTypes(void *) {}
  virtual void populateDetectedCustomInputConversionTypes(void *, void *) {}
  virtual bool extendCustomInputConversionPassPipeline(void *, StringRef) { return false; }
  virtual void extendPreprocessingPassPipeline(void *passManager) = 0;
  virtual void populateHALTargetDevices(void *) {}
  virtual void populateHALTargetBackends(void *) {}
  virtual void onRegisterDialects(void *) {}
  virtual bool onActivate() = 0;
  void *context = nullptr;  // Set by the compiler on activation.
};

// AbstractPluginRegistration.
struct Registration {
  virtual ~Registration() = default;
  virtual int getActivationPolicy() { return 0; }  // Explicit: only on --iree-plugin=<id>.
  virtual void globalInitialize() {}
  virtual void registerPasses() {}
  virtual void initializeCLI() = 0;
  virtual void registerGlobalDialects(void *) {}
  virtual std::unique_ptr<Session> createUninitializedSession(Binder &) = 0;
  std::string id;
};

// IreeCompilerPluginInfo.
struct PluginInfo {
  uint64_t abiHash;
  const char *id;
  const char *version;
  bool (*registerWith)(void *registrar);
};

// The compiler's functions, in the order in which convgemm/_host.py lists them.
struct Functions {
  void (*registerPlugin)(void *registrar, std::unique_ptr<Registration>);
  void (*registerPass)(const std::function<std::unique_ptr<Pass>()> &);
  void (*registerCategory)(Category *);
  void (*bindSwitch)(Binder *, StringRef name, bool &value, StringRef help, Category *);
  void (*bindString)(Binder *, StringRef name, std::string &value, StringRef help, Category *);
  StringList (*printFlags)(Binder *, bool changedOnly);
  Pass *(*createPass)(void *typeId, StringRef name, StringRef argument, StringRef summary,
                      StringRef opName, intptr_t numDialects, void *dialects, PassCallbacks,
                      void *userData);
  void (*addPass)(void *passManager, Pass *);
  void (*failPass)(void *pass);
  void *(*contextOf)(void *op);
};

}  // namespace host
