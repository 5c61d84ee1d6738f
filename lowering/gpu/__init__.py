"""The one lowering for every GPU: schedules, and the skeletons that they select."""
