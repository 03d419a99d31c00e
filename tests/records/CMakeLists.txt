# What real adapters are on record as doing.
