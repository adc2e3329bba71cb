# The implementations that e2e's full tests compare real models with. Neither
# goes on PATH; the tests find them under $TOOLS.
conda_install llama.cpp 'llama.cpp=*=cpu*'
conda_install transformers python=3.12 pytorch-cpu 'transformers>=5' gguf
"$TOOLS/transformers/bin/python" -m pip install --quiet peft # conda's is older than its transformers

# conda's llama.cpp multiplies batches in floats, through BLAS. Debian's rounds as users' builds do.
if [ ! -x "$TOOLS/llama-server/bin/llama-server" ]; then
	debian_unpack "$TOOLS/llama-server/root" sid llama.cpp-tools
	install -D /dev/stdin "$TOOLS/llama-server/bin/llama-server" <<-'END'
		#!/bin/sh
		usr=${0%/*}/../root/usr
		lib=$usr/lib/x86_64-linux-gnu
		cd "$lib"/ggml/backends* && exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib:$lib/llama" "$usr/bin/llama-server" "$@"
	END
fi
