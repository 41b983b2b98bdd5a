"""Why a model is worse, and what to do about it. Pure: samples of rows go in, and causes and advice come out."""
