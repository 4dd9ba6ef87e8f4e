from llmcassette import llm_cassette
from llmcassette.recorder.session import current_session


def in_a_new_run(*arguments, **options):
    """`llm_cassette`, as if this test were run again. Otherwise its blocks on one file would add up."""
    current_session().owner.blocks.clear()
    return llm_cassette(*arguments, **options)
