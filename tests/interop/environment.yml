# The outside programs that these checks compare dew with. They are pinned, so that a check fails only when
# dew changes.
name: dew-interop
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python =3.12
  - gguf =0.17.1
  - jsonschema =4.26.0
  - llama.cpp =8646=cpu*
  - mlflow =3.10.1
  - numpy
  - onnx =1.21.0
  - onnxruntime =1.24.2=*cpu
  - peft =0.18.1
  - pillow =12
  - pytorch-cpu =2.10.0
  - safetensors =0.8.0
  - tensorboard =2.20.0
  - tiktoken =0.12.0
  - tokenizers =0.23.3 # older ones know fewer digits than dew: those of Unicode 17 are missing
  - transformers =5.17.0
  - wandb =0.25.1
  # With these, jsonschema checks formats.
  - fqdn =1.6.0
  - isoduration =20.11.0
  - rfc3339-validator =0.1.4
  - rfc3986-validator =0.1.1
