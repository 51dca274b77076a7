#pragma once

#include "data/mixture.h"
#include "data/text/text_dataset.h"
#include "io/json/json.h"

// A model is prompted as it was trained, so `generation.add_bos` and the BOS of its text datasets agree.
namespace dew {

/// The first dataset of documents that has BOS, or that lacks it. Null if there is none.
const TextDataset* find_text_dataset(const Mixture& data, bool with_bos);

/// Sets `generation.add_bos` where a dataset has BOS and the config leaves it open.
void inherit_bos_from_data(Json& config, const Mixture& data);

/// For a new run. Refuses a text dataset without BOS where the config asks for one.
void require_bos_in_data(const Json& config, const Mixture& data);

}  // namespace dew
