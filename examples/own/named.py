from lipread.corpora import Clip


def read(root, suffix):
    """Files named SPEAKER_WORD_TAKE."""
    for path in sorted(root.glob(f"*{suffix}")):
        speaker, word, _ = path.stem.split("_")
        yield Clip(path, speaker, word)
