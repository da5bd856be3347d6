"""Values as people write them: times, numbers, lists and conditions."""
