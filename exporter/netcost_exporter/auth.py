"""Who may report, who may ask to measure again, and who may read."""

import asyncio
import base64
import hashlib
import hmac
import math
import random
import time
from collections import OrderedDict
from contextlib import nullcontext
from dataclasses import dataclass

import msgspec

from netcost.client import read_token
from netcost.errors import InputError, NetcostError, RefusedError
from netcost.kube.api import KubeApi
from netcost_exporter.reader_secret import ReaderSecret
from netcost_exporter.settings import AccessSettings

_ACCOUNT_PREFIX = "system:serviceaccount:"
_NODE_CLAIM = "authentication.kubernetes.io/node-name"
_POD_CLAIM = "authentication.kubernetes.io/pod-uid"
_TRUST_SECONDS, _DISTRUST_SECONDS = 120.0, 5.0
_REVIEWS_A_SECOND, _LONGEST_TRUST_SECONDS = 10, 300.0
_REVIEW_SECONDS = 3.0
_REVIEWS_AT_ONCE = 32
_MOST_REMEMBERED, _MOST_REFUSED = 20_000, 1000


class _User(msgspec.Struct):
    username: str = ""
    extra: dict[str, list[str]] = {}


class _TokenReviewStatus(msgspec.Struct):
    authenticated: bool = False
    audiences: list[str] = []
    user: _User = msgspec.field(default_factory=_User)


class _TokenReview(msgspec.Struct):
    status: _TokenReviewStatus


class _Claims(msgspec.Struct):
    exp: float = math.inf


@dataclass(frozen=True)
class Caller:
    account: str
    """`namespace/name` for a service account."""
    node: str | None
    """Where the pod that holds the token runs."""
    pod_uid: str | None = None


_READER = Caller("the read token", None)


class TokenReviewer:
    """Asks the API server whose a token is, and remembers the answer for a while."""

    def __init__(self, api: KubeApi, audience: str) -> None:
        self._api = api
        self._audience = audience
        self._reviewing = asyncio.Semaphore(_REVIEWS_AT_ONCE)
        self._known: OrderedDict[bytes, tuple[Caller | None, float, float]] = OrderedDict()
        # Apart, or anyone could push the probes' tokens out with made-up ones.
        self._refused: OrderedDict[bytes, tuple[Caller | None, float, float]] = OrderedDict()
        self._sweep_at = -math.inf

    def trusted(self, token: str) -> Caller | None:
        """The caller, if a review has named it and no other is due."""
        caller, ask_at, expires = self._known.get(_digest(token)) or (None, 0, 0)
        return caller if time.monotonic() < ask_at and time.time() < expires else None

    async def caller(self, token: str) -> Caller | None:
        digest = _digest(token)
        remembered = self._known.get(digest) or self._refused.get(digest)
        caller, ask_at, expires = remembered or (None, -math.inf, math.inf)
        if time.monotonic() >= ask_at:
            self._forget_expired()
            if time.time() >= _claims(token).exp:
                return None
            # Probes all come at once after a start; a random first term spreads their renewals.
            term = self._trust_seconds * (1 if caller else random.uniform(0.1, 1))
            try:
                async with nullcontext() if caller else self._reviewing:
                    caller, expires = await self._review(token), _claims(token).exp
                lifetime = term if caller else _DISTRUST_SECONDS
            except (NetcostError, TimeoutError, msgspec.DecodeError) as error:
                # A control plane that is down must not take the probes with it.
                # Another review may have ended meanwhile, and that answer is then the last.
                caller, _, expires = self._known.get(digest) or (None, ask_at, expires)
                if caller is None:
                    reason = str(error) or "the Kubernetes API is slow"
                    raise RefusedError(f"cannot check the token: {reason}", status=503) from None
                lifetime = _TRUST_SECONDS
            self._remember(digest, caller, time.monotonic() + lifetime, expires)
        return caller if time.time() < expires else None

    def _remember(
        self, digest: bytes, caller: Caller | None, ask_at: float, expires: float
    ) -> None:
        self._known.pop(digest, None)
        self._refused.pop(digest, None)
        answers = self._known if caller else self._refused
        answers[digest] = caller, ask_at, expires
        if len(answers) > (_MOST_REMEMBERED if caller else _MOST_REFUSED):
            answers.popitem(last=False)

    def _forget_expired(self) -> None:
        """Probes get new tokens every hour, and in time any cluster would count as large."""
        if time.monotonic() >= self._sweep_at:
            self._sweep_at, now = time.monotonic() + _TRUST_SECONDS, time.time()
            for digest in [key for key, (_, _, expires) in self._known.items() if expires <= now]:
                del self._known[digest]

    @property
    def _trust_seconds(self) -> float:
        """Longer in a large cluster, which would else keep both ends busy with reviews."""
        wanted = len(self._known) / _REVIEWS_A_SECOND
        return min(max(wanted, _TRUST_SECONDS), _LONGEST_TRUST_SECONDS)

    async def _review(self, token: str) -> Caller | None:
        review = {
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenReview",
            "spec": {"token": token, "audiences": [self._audience]},
        }
        async with asyncio.timeout(_REVIEW_SECONDS):
            path = "/apis/authentication.k8s.io/v1/tokenreviews"
            answer = await self._api.call("POST", path, body=review)
        status = msgspec.json.decode(answer, type=_TokenReview).status
        name = status.user.username
        if not (status.authenticated and self._audience in status.audiences):
            return None
        if not name.startswith(_ACCOUNT_PREFIX):
            return None
        nodes, pods = status.user.extra.get(_NODE_CLAIM), status.user.extra.get(_POD_CLAIM)
        account = _account(name)
        # A token may also be bound to a Node, which says nothing of an address.
        return Caller(account, nodes[0], pods[0]) if nodes and pods else Caller(account, None)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _account(username: str) -> str:
    return username.removeprefix(_ACCOUNT_PREFIX).replace(":", "/")


def _claims(token: str) -> _Claims:
    """Unverified, so they only shorten the trust that a review gives."""
    try:
        claims = base64.urlsafe_b64decode(token.split(".")[1] + "==")
        return msgspec.json.decode(claims, type=_Claims)
    except (IndexError, ValueError, RecursionError):
        return _Claims()


def _check_pod(caller: Caller | None, account: str | None, whose: str, node: str) -> None:
    if caller and caller.account != account:
        raise RefusedError(f"{caller.account} is not {whose} account", status=403)
    if caller and caller.node != node:
        place = f"a pod on {caller.node}" if caller.node else "no pod"
        raise RefusedError(f"the token belongs to {place}, not to one on {node}", status=403)


class Gatekeeper:
    """With neither a shared token nor a cluster, all is allowed; that is for loopback only."""

    def __init__(self, settings: AccessSettings, api: KubeApi | None) -> None:
        self._settings = settings
        self._reviewer = TokenReviewer(api, settings.audience) if api else None
        secret = settings.reader_secret
        self.reader_secret = ReaderSecret(api, secret) if api and secret else None

    async def identify(self, authorization: str | None) -> Caller | None:
        """The service account that calls, or None for a caller who may do everything."""
        shared = self._settings.token
        if not shared and not self._reviewer:
            return None
        scheme, _, token = (authorization or "").partition(" ")
        token = token.strip()
        if scheme.lower() != "bearer" or not token:
            raise RefusedError("this needs a token in `Authorization: Bearer`", status=401)
        if token.isascii():
            if shared and hmac.compare_digest(token, shared):
                return None
            # Nearly every call is a probe's, which is spared the look at readers' tokens.
            caller = self._reviewer.trusted(token) if self._reviewer else None
            if caller and caller.account == self._settings.probe_account:
                return caller
            if self._is_read_token(token):
                return _READER
            if self._reviewer and (caller := await self._reviewer.caller(token)):
                return caller
        hint = f", or is not for the audience {self._settings.audience!r}" if self._reviewer else ""
        raise RefusedError(f"the token is not valid{hint}", status=401)

    def check_probe(self, caller: Caller | None, node: str) -> None:
        _check_pod(caller, self._settings.probe_account, "the probes'", node)

    def check_collector(self, caller: Caller | None, node: str) -> None:
        _check_pod(caller, self._settings.traffic_account, "the traffic collectors'", node)

    def check_remeasure(self, caller: Caller | None) -> None:
        if caller is _READER:
            raise RefusedError("the read token may only read", status=403)
        if caller and caller.account not in self._settings.remeasure_accounts:
            raise RefusedError(f"{caller.account} is not a --remeasure-account", status=403)

    def check_reader(self, caller: Caller | None) -> None:
        accounts = *self._settings.reader_accounts, *self._settings.remeasure_accounts
        if caller and caller is not _READER and caller.account not in accounts:
            raise RefusedError(f"{caller.account} is not a --reader-account", status=403)

    def _is_read_token(self, token: str) -> bool:
        """The file is read each time, so that a new token needs no restart."""
        if self.reader_secret and hmac.compare_digest(token.encode(), self.reader_secret.token):
            return True
        path = self._settings.read_token_file
        try:
            return path is not None and hmac.compare_digest(token, read_token(path))
        except InputError:
            return False
