# One fold for each speaker, tested by a model that never saw them.
name: leave_one_speaker_out
