TYPESCRIPT := clients/typescript
NODE_MODULES := $(TYPESCRIPT)/node_modules/.package-lock.json
GRPCURL := $(CURDIR)/.tools/grpcurl/bin/grpcurl
GO_PACKAGES := golang-go golang-github-golang-protobuf-1-5-dev golang-google-grpc-dev \
  golang-google-genproto-dev protoc-gen-go protoc-gen-go-grpc
# Clustering and the services' internal calls are for the Python code alone.
PUBLIC_PROTOS := $(foreach name,classification frame model_store shape,--path protos/veilml/v1/$(name).proto)
BUF_GENERATE = PATH="$(CURDIR)/$(TYPESCRIPT)/node_modules/.bin:$$PATH" $(BUF) generate
# generate LANGUAGE,FOLDER
generate = $(BUF_GENERATE) protos $(PUBLIC_PROTOS) --template clients/$(1)/buf.gen.yaml --output $(2)
# ErrorInfo is Google's message. Its proto comes with the Python package that the services use for it.
generate-error-info = mkdir -p build/googleapis/google/rpc && \
  cp .venv/lib/python3*/site-packages/google/rpc/error_details.proto build/googleapis/google/rpc && \
  $(BUF_GENERATE) build/googleapis --type google.rpc.ErrorInfo --clean=false \
  --template $(TYPESCRIPT)/buf.gen.yaml --output $(1)

.PHONY: test-clients typescript client-stubs lint-clients breaking go-tools

stubs: client-stubs
lint: lint-clients breaking

$(NODE_MODULES): $(TYPESCRIPT)/package-lock.json
	cd $(TYPESCRIPT) && npm ci --silent

$(GRPCURL):
	micromamba create -y -q -p $(CURDIR)/.tools/grpcurl --override-channels -c conda-forge grpcurl

go-tools:
	@dpkg -s $(GO_PACKAGES) > /dev/null 2>&1 || \
	  { echo "The Go stubs need Debian's tools: apt-get install $(GO_PACKAGES)" >&2; exit 1; }

typescript: $(NODE_MODULES)
	cd $(TYPESCRIPT) && npm run --silent build

client-stubs: $(VENV) $(BUF) $(NODE_MODULES) go-tools
	$(call generate,typescript,$(TYPESCRIPT))
	$(call generate-error-info,$(TYPESCRIPT))
	$(call generate,go,clients/go)

lint-clients: $(VENV) $(BUF) $(NODE_MODULES) go-tools
	cd $(TYPESCRIPT) && npm run --silent lint
	! gofmt -l clients/go/cmd | grep .
	$(call generate,typescript,build/stubs)
	$(call generate-error-info,build/stubs)
	$(call generate,go,build/stubs)
	@diff -rq build/stubs/src/gen $(TYPESCRIPT)/src/gen && diff -rq build/stubs/gen clients/go/gen || \
	  { echo 'Stale stubs. Run `make stubs`.' >&2; exit 1; }

# Against the newest release. Before the first, against origin/main, or else the last commit.
breaking: $(BUF)
	rm -rf build/released && mkdir -p build/released
	git archive $$(git describe --tags --abbrev=0 --match 'v*' 2> /dev/null || \
	  git rev-parse -q --verify origin/main || echo HEAD) protos | tar -x -C build/released
	$(BUF) breaking protos --against build/released/protos

test-clients: $(VENV) $(NODE_MODULES) go-tools $(if $(shell command -v micromamba),$(GRPCURL))
	cd $(TYPESCRIPT) && npm test --silent
	PATH="$$PATH:$(dir $(GRPCURL))" $(PYTEST) tests/clients $(ARGS)
