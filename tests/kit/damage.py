"""Samples of a format with a little damage, for property tests of its parser."""

from hypothesis import strategies as st

SYNTAX = (
    rb"""<![CDATA[ ]]> &# <!-- <?xml " ' % * &a [ { !!bool <<: , ; \ud800 99999999999""".split()
)


@st.composite
def damaged(draw, *samples):
    content = bytearray(draw(st.sampled_from(samples)))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(content)))
        content[at : at + draw(st.integers(0, 4))] = draw(
            st.sampled_from(SYNTAX) | st.binary(max_size=2)
        )
    return bytes(content)
