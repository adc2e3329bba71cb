# The implementations that e2e's full tests compare real models with. Neither
# goes on PATH; the tests find them under $TOOLS.
conda_install llama.cpp 'llama.cpp=*=cpu*'
conda_install transformers python=3.12 pytorch-cpu 'transformers>=5' gguf
"$TOOLS/transformers/bin/python" -m pip install --quiet peft # conda's is older than its transformers
