"""From a source of images to each client's batches."""
