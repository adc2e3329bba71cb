conda_install lint golangci-lint
PATH=$PATH:$TOOLS/lint/bin
