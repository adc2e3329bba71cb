# `make run` and `make test` need only Go and make.

MODEL ?= hf:HuggingFaceTB/SmolLM2-360M-Instruct
FUZZ_TIME ?= 2000x
PREFIX ?= $(HOME)/.local

export CGO_ENABLED ?= 0

.PHONY: build run runtimes install test test-full fuzz lint generate bench ptx dist gpu-kit clean

# -w drops the debug tables that every bundle would carry.
build:
	go build -trimpath -ldflags=-w -o bin/mkbundle ./cmd/mkbundle

run: build
	bin/mkbundle create "$(MODEL)" -o model.bin
	./model.bin chat

# What `create --target` needs for the other systems.
runtimes:
	go run ./internal/tools/release bin/runtimes

install: build runtimes
	install -d "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/lib/mkbundle/runtimes"
	install bin/runtimes/* "$(DESTDIR)$(PREFIX)/lib/mkbundle/runtimes"
	install bin/mkbundle "$(DESTDIR)$(PREFIX)/bin/mkbundle"
	@case ":$$PATH:" in *":$(PREFIX)/bin:"*) ;; *) echo "Add $(PREFIX)/bin to your PATH." ;; esac

# Offline, on small generated models. TAGS=full adds real models and outside tools,
# which .ci/run installs. The e2e tests build mkbundle themselves, which Go's test
# cache cannot see.
test:
	go test -tags '$(TAGS)' -timeout 60m ./...
	cd e2e && go test -tags '$(TAGS)' -timeout 60m -count=1 ./...

test-full:
	$(MAKE) test TAGS=full

# Gives each fuzzer a short run.
fuzz:
	git grep '^func Fuzz' -- '*_test.go' | sed -E 's|/[^/]*:func (\w+).*| \1|' | while read -r package name; do \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZ_TIME) "./$$package" </dev/null || exit 1; \
	done

# The linter's cache holds absolute paths, so checkouts cannot share one.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache
lint:
	@test -z "$$(gofmt -l .)" || { gofmt -l . | sed 's/$$/ needs gofmt/'; exit 1; }
	for module in . e2e; do (cd $$module && go vet -tags full ./... && golangci-lint run --build-tags full) || exit 1; done

generate:
	go generate ./...

# Takes turns with each llama-bench in LLAMA_BENCH, on a quiet machine; docs/evidence/performance.md has the method.
bench: build
	@test -n "$(LLAMA_BENCH)" || { echo "give the path of llama-bench: make bench LLAMA_BENCH=PATH" >&2; exit 2; }
	go run ./runtime/internal/peerbench --mkbundle bin/mkbundle $(addprefix --peer ,$(LLAMA_BENCH)) $(BENCH_ARGS)

# Embeds PTX in the next build. Needs nvcc.
ptx:
	go run ./gpu/jit/internal/releaseptx gpu/jit/release

# A folder that checks and measures a GPU on a machine without Go. Needs nvcc, unless KIT=vulkan.
gpu-kit: $(if $(filter-out vulkan,$(or $(KIT),all)),ptx) build
	go run -trimpath -ldflags=-w ./runtime/internal/gpukit pack gpu-kit $(KIT)
	cp bin/mkbundle gpu-kit

# Release archives for every system in dist/, with PTX if there is an nvcc.
dist:
	go run ./gpu/jit/internal/releaseptx -optional gpu/jit/release
	$(MAKE) build
	go run ./internal/tools/release bin/runtimes dist

clean:
	rm -rf bin dist gpu-kit model.bin
