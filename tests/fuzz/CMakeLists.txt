# Built by scripts/fuzz. Only the parsers are instrumented; the rest comes from an ordinary build's library.
set(libcore ${PROJECT_SOURCE_DIR}/libcore)
file(GLOB_RECURSE parsers CONFIGURE_DEPENDS ${libcore}/*.cpp)
set(names array_reader byte_stream checkpoint config config_file dataset decompression documents eval_config
  foreign_files json json_documents json_field json_lines jsonl manifest model_config pre_tokenizer_reader rank_file regex_syntax safetensors
  separated_text settings stretches tokenizer_reader units vocabulary word_level zstd_reader)
list(APPEND names generation_defaults hf_files sentence_settings tokenizer_folder)
list(APPEND names character_ids decoder_reader metaspace metaspace_reader normalizer normalizer_reader pipeline_steps
  scored_merges token_decoder tokenizer_class)
list(APPEND names npy number_array "(image|table)/[a-z_]+")
list(APPEND names "interop/(blocks|gguf|peft)/[a-z0-9_]+" "interop/(encoding|foreign_tensors)")
list(APPEND names "chat/(jinja/|reply_)[a-z_]+")
list(APPEND names http/headers "hub/(gguf_choice|listing|selection)")
list(APPEND names answers canonical_json grader line_settings request_lines "infer/batch/[a-z_]+")
list(APPEND names "constraint/[a-z_/]+")
list(APPEND names hf_config hf_encoder_import image_processor label_set questions)
list(JOIN names "|" names)
list(FILTER parsers INCLUDE REGEX "/(${names})\\.cpp$")
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
set_source_files_properties(${parsers} PROPERTIES COMPILE_OPTIONS "${sanitizers}")

add_executable(fuzz ${parsers} constraints.cpp encoders.cpp foreign_models.cpp hf_settings.cpp hub_listing.cpp stored_files.cpp tables.cpp targets.cpp
  templates.cpp users_files.cpp request_files.cpp ../support/byte_vocabulary.cpp ../support/language_models.cpp ../support/paths.cpp ../support/scratch.cpp)
set_source_files_properties(../support/paths.cpp PROPERTIES COMPILE_DEFINITIONS
  "DEW_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";DEW_BIN_DIR=\"\"")
target_include_directories(fuzz PRIVATE ${libcore} ..)
get_target_property(libraries core LINK_LIBRARIES)
target_link_libraries(fuzz PRIVATE ${DEW_FUZZ_WITH} ${libraries})
# The library's unity objects define the parsers again. The instrumented ones come first, and win.
target_link_options(fuzz PRIVATE ${sanitizers} LINKER:--allow-multiple-definition)
