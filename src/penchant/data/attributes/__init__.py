"""Item and user tables, and the features that are made from them."""
