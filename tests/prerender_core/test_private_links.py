import base64
import random
import uuid

import pytest

from prerender_core.private_links import has_credential, without_credentials

JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.c2lnbmF0dXJlLW9mLWl0"
UUID = "3f2b8c1e-9d4a-4e7b-a1c6-5e8f0d2b7a94"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("/confirm?token={}", "abc"),
        ("/a?lang=en&access_token={}", "x1"),
        ("/users/password/edit?reset_password_token={}", "Ab3dEf"),
        ("/__/auth/action?mode=verifyEmail&oobCode={}", "Zx81kQ"),
        ("/callback?code={}", "abc123"),
        ("/report?key={}", "9f8a7b6c5d4e3f2a1b0c"),
        ("/file?X-Amz-Signature={}", "9f8a7b6c5d4e3f2a1b0c9d8e"),
        ("/share?sig={}", "q1W%2Fe2R3t4Y%2B5u6I7o8P9%3D"),
        ("/page?state={}", JWT),
        ("/verify-email?id={}", UUID),
        ("/cart;jsessionid={}", "A1B2C3"),
        ("/l/{}", JWT),
        ("/reset-password/{}", UUID),
        ("/resetPassword/{}", "9f8a7b6c5d4e"),
        ("/accounts/reset/MQ/{}/", "c3k2ab-5f3e9d1c7b8a4f6e2d0c"),
        ("/en/invite/{}", "aB3xY7z"),
        ("/verify/{}", "481516"),
        ("/s/{}", "Xk3vB9qLm2Zt7RwYc4NpA8sDf1GhJ6eU0iOo5TyQxWb"),
        ("/app#!/activate/{}", "7Hq2Lm9Xa4"),
    ],
)
def test_a_credential_is_found_and_hidden(template, secret):
    assert has_credential(template.format(secret))
    assert without_credentials(template.format(secret)) == template.format("REDACTED")


@pytest.mark.parametrize(
    "target",
    [
        "/",
        f"/p/{UUID}",
        f"/p/{UUID.upper()}?id={UUID}",
        "/p/507f1f77bcf86cd799439011",
        "/commit/2fd4e1c67a2d28fced849ee1bb76e7391b93eb12",
        "/track/6rqhFgbbKwnb9MLmUQDhG6",
        "/p/01ARZ3NDEKTSV4RRFFQ69G5FAV",
        "/p/Z2lkOi8vc2hvcGlmeS9Qcm9kdWN0LzEyMzQ1Njc4OTA=",
        "/token/0xdAC17F958D2ee523a2206206994597C13D831ec7",
        "/Apple-iPhone-15-Pro-Max-256GB-A3106-Blue-Titanium/dp/B0CHX1W1XY",
        "/Samsung-QE65QN90DATXXU-4K-Neo-QLED-TV-2024-HW-Q990D",
        "/blog/how-to-reset-your-router/5f3e9d1c7b8a",
        "/docs/auth/oauth2-getting-started",
        "/docs/auth/SignInWithPopup",
        "/api/IDBObjectStoreGetAllKeysOptionsInterface",
        "/login?next=%2Fp%2F12345",
        "/search?q=token&keyword=secret&author=ann",
        "/sale?code=SAVE20",
        "/chords?key=C&t=90",
        "/talks?session=opening-keynote-spring-2024",
        "/list?pageToken=CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA",
        "/confirm?token=",
        "/%E5%95%86%E5%93%81/%E3%82%B1%E3%83%88%E3%83%AB%E3%82%B1%E3%83%88%E3%83%AB",
    ],
)
def test_ordinary_ids_and_slugs_are_public(target):
    assert not has_credential(target)
    assert without_credentials(target) == target


def test_generated_tokens_are_nearly_always_found_and_generated_ids_never():
    rng = random.Random(1)
    tokens = [base64.urlsafe_b64encode(rng.randbytes(32)).decode()[:-1] for _ in range(500)]
    ids = [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(500)]
    assert all(has_credential(f"/reset/{it}") for it in tokens + ids)
    assert sum(has_credential(f"/s/{token}") for token in tokens) > 480
    assert not any(has_credential(f"/p/{it}?variant={it}") for it in ids)
