"""The paper's three Transformers, and the import of the reference implementation's weights."""
