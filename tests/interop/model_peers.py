"""What the checks of imported and exported models share: dew's tools, transformers and llama.cpp."""

import ctypes
import json
import subprocess
import sys
from pathlib import Path

import numpy
import torch
import transformers

CORPUS = Path(__file__).parents[1] / "data/bytebpe/corpus.txt"

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
torch.set_grad_enabled(False)
torch.set_num_threads(1)


def require(holds, complaint):
    if not holds:
        sys.exit(complaint)


def dew(tool, *arguments, stdin=None):
    command = [Path(sys.argv[1]) / f"dew-{tool}", *map(str, arguments), "--quiet"]
    return subprocess.check_output(command, input=stdin)


def dew_ids(model, text):
    printed = dew("tokenize", "encode", "-t", model, "--input-format", "raw", stdin=text.encode())
    return [int(word) for word in printed.split()]


def dew_logits(model, prompt, *options):
    printed = dew("sample", "logits", model, "--prompt", prompt, "--device", "cpu", *options)
    return numpy.array(json.loads(printed))


def dew_greedy(model, prompt, count):
    options = ["--greedy", "--ignore-eos", "--max-new-tokens", count, "--device", "cpu", "--json"]
    return json.loads(dew("sample", "generate", model, "--prompt", prompt, *options))


def gap(first, second):
    return float(numpy.abs(first - second).max())


class Transformers:
    def __init__(self, folder):
        # The fused attention leaves out Gemma 2's soft cap.
        self.model, loading = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, attn_implementation="eager"
        )
        require(not any(loading.values()), f"{folder}: transformers did not load it whole: {loading}")
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def ids(self, text):
        return self.tokenizer(text)["input_ids"]

    def text(self, ids):
        return self.tokenizer.decode(ids, skip_special_tokens=True)

    def logits(self, ids):
        return self.model(torch.tensor([ids])).logits[0].numpy()

    def greedy(self, ids, count):
        drawn, cache = [], None
        for _ in range(count):
            output = self.model(torch.tensor([drawn[-1:] or ids]), past_key_values=cache, use_cache=True)
            drawn.append(int(output.logits[0, -1].argmax()))
            cache = output.past_key_values
        return drawn


class Options(ctypes.Structure):
    """llama.cpp's defaults, handed back unread, so that their layout does not matter."""

    _fields_ = (("bytes", ctypes.c_uint64 * 64),)


class Batch(ctypes.Structure):
    _fields_ = (("count", ctypes.c_int32), ("arrays", ctypes.c_void_p * 6))


class LlamaCpp:
    """A GGUF file in the libllama that is installed beside this Python."""

    library = None

    @classmethod
    def open_library(cls):
        library = ctypes.CDLL(str(Path(sys.prefix) / "lib/libllama.so"))
        pointer, number, flag, text = ctypes.c_void_p, ctypes.c_int32, ctypes.c_bool, ctypes.c_char_p
        for name, result, *arguments in [
            ("log_set", None, pointer, pointer),
            ("model_default_params", Options),
            ("context_default_params", Options),
            ("model_load_from_file", pointer, text, Options),
            ("init_from_model", pointer, pointer, Options),
            ("set_n_threads", None, pointer, number, number),
            ("model_get_vocab", pointer, pointer),
            ("vocab_n_tokens", number, pointer),
            ("vocab_is_eog", flag, pointer, number),
            ("tokenize", number, pointer, text, number, pointer, number, flag, flag),
            ("token_to_piece", number, pointer, number, text, number, number, flag),
            ("batch_get_one", Batch, pointer, number),
            ("decode", number, pointer, Batch),
            ("get_logits_ith", ctypes.POINTER(ctypes.c_float), pointer, number),
            ("free", None, pointer),
        ]:
            function = getattr(library, f"llama_{name}")
            function.restype, function.argtypes = result, arguments
        cls.log = []
        cls.logger = ctypes.CFUNCTYPE(None, number, text, pointer)(lambda _, line, __: cls.log.append(line))
        library.llama_log_set(cls.logger, None)
        library.llama_backend_init()
        cls.library = library

    def __init__(self, file):
        if self.library is None:
            self.open_library()
        self.model = self.library.llama_model_load_from_file(
            bytes(file), self.library.llama_model_default_params()
        )
        require(self.model, f"{file}: llama.cpp refuses it: {self.log[-5:]}")
        self.vocabulary = self.library.llama_model_get_vocab(self.model)

    def ids(self, text):
        encoded = text.encode()
        ids = (ctypes.c_int32 * (len(encoded) + 2))()
        return ids[
            : self.library.llama_tokenize(self.vocabulary, encoded, len(encoded), ids, len(ids), True, False)
        ]

    def text(self, ids):
        piece, whole = ctypes.create_string_buffer(1024), b""
        for token in ids:
            size = self.library.llama_token_to_piece(self.vocabulary, token, piece, len(piece), 0, False)
            whole += piece.raw[:size]
        return whole.decode(errors="replace")

    def stops_at(self, token):
        return self.library.llama_vocab_is_eog(self.vocabulary, token)

    def run(self, ids, extra):
        """The logits after each of `ids`, and after each of `extra` more that are drawn greedily."""
        context = self.library.llama_init_from_model(self.model, self.library.llama_context_default_params())
        self.library.llama_set_n_threads(context, 1, 1)
        shape, rows = (self.library.llama_vocab_n_tokens(self.vocabulary),), []
        for position in range(len(ids) + extra):
            token = ctypes.c_int32(ids[position] if position < len(ids) else int(rows[-1].argmax()))
            batch = self.library.llama_batch_get_one(ctypes.byref(token), 1)
            require(self.library.llama_decode(context, batch) == 0, "llama.cpp cannot decode")
            rows.append(
                numpy.ctypeslib.as_array(self.library.llama_get_logits_ith(context, -1), shape).copy()
            )
        self.library.llama_free(context)
        return numpy.array(rows)

    def logits(self, ids):
        return self.run(ids, 0)

    def greedy(self, ids, count):
        return self.run(ids, count - 1)[-count:].argmax(axis=1).tolist()
