"""From a request to lists: filters, ranking, predictions and the frames that hold them."""
