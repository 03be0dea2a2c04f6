from renderer.browser.chromium import thumbnail_window


def test_only_a_full_browser_gets_room_for_its_toolbars():
    shells = (None, "/usr/bin/chromium-headless-shell", "/opt/chrome-linux/headless_shell")
    assert set(map(thumbnail_window, shells)) == {"--window-size=72,60"}
    assert thumbnail_window("/opt/headless/chromium") == "--window-size=72,260"
