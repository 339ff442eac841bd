"""Which cluster to call, in which namespace and as whom: a kubeconfig's context, or the pod's account.

kr8s, pykube and both official clients ignore a kubeconfig's `as`, and so would act with more rights than
kubectl has. That, and the other rules of kubectl that the tests hold, is why we read it ourselves.
"""

import base64
import contextlib
import os
import re
import ssl
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

import httpx
import msgspec

from dask_hpa.kube import kubeconfig, plugin
from dask_hpa.kube.kubeconfig import Cluster, CredentialsError, User

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Credentials:
    files: list[Path]
    context: str  # Empty for the pod's service account.
    namespace: str
    cluster: Cluster
    user: User  # With its token file read and its plugin run.
    issued: plugin.Issued | None = None

    @property
    def may_prompt(self) -> bool:
        """Renewing them may wait for someone at the terminal."""
        return self.issued is not None and self.issued.prompts

    @property
    def headers(self) -> list[tuple[str, str]]:
        user = self.user
        headers = [
            ("Authorization", user.token and f"Bearer {user.token}"),
            ("Impersonate-User", user.as_user),
            ("Impersonate-Uid", user.as_uid),
            *(("Impersonate-Group", group) for group in user.as_groups),
        ]
        for key, values in user.as_user_extra.items():
            headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
        return [(name, value) for name, value in headers if value]

    async def renewed(self, *, refused: bool = False) -> "Credentials":
        """From the same context and for the same server, whatever has become current since."""
        if not self.context:
            return replace(self, user=(await _log_in(self.user, self.cluster, ""))[0])
        cluster, user = _follow(kubeconfig.read(self.files), self.context, self.files)
        if cluster.server != self.cluster.server:
            raise CredentialsError(
                f"context {self.context} has moved from {self.cluster.server} to {cluster.server}; "
                "restart dask-hpa to follow it"
            )
        earlier = None if refused or user.exec != self.user.exec else self.issued
        user, issued = await _log_in(user, cluster, self.context, earlier)
        return replace(self, user=user, issued=issued)


async def load(file: str | None, context: str | None) -> Credentials:
    files = kubeconfig.locate(file)
    config = kubeconfig.read(files)
    name = context or config.current_context
    if name and name not in config.contexts:
        raise _absent(f"context {name}", files)
    chosen = config.contexts[name] if name else kubeconfig.Context()
    pod_server = _pod_server()
    if pod_server and not chosen.cluster:
        name = ""
        cluster = Cluster(pod_server, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"))
        user = User(token_file=str(SERVICE_ACCOUNT / "token"))
    elif name:
        cluster, user = _follow(config, name, files)
    else:
        raise _absent("current context", files)
    namespace = chosen.namespace or (pod_server and _pod_namespace()) or "default"
    return Credentials(files, name, namespace, cluster, *await _log_in(user, cluster, name))


def open_session(credentials: Credentials) -> httpx.AsyncClient:
    """It holds no token, since each call brings the newest."""
    cluster = credentials.cluster
    try:
        return httpx.AsyncClient(
            base_url=cluster.server,
            proxy=cluster.proxy_url or None,
            verify=_tls(cluster, credentials.user, credentials.context),
            # Kubernetes names an unnamed field manager after this, and `dask-hpa` alone means `attach`.
            headers={"User-Agent": "dask-hpa-client"},
        )
    except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
        raise CredentialsError(
            f"{_subject(credentials.context)}: {error}; check its server, proxy, certificates and key"
        ) from error


def _tls(cluster: Cluster, user: User, context: str) -> ssl.SSLContext:
    def pem(what: str, file: str, data: str) -> str:
        if data:  # A plugin gives PEM, and a kubeconfig its Base64.
            return data if "-----" in data else base64.b64decode(data).decode()
        return _read(file, what, context) if file else ""

    authority = pem(
        "certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data
    )
    certificate = pem("client-certificate", user.client_certificate, user.client_certificate_data)
    key = pem("client-key", user.client_key, user.client_key_data)
    if authority:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Python's stricter default refuses many clusters' CAs.
        tls.load_verify_locations(cadata=authority.encode("ascii", "ignore").decode())
    else:
        tls = httpx.create_ssl_context()
    if cluster.insecure_skip_tls_verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if certificate and key:
        with tempfile.TemporaryDirectory() as private:  # `ssl` loads keys from files only.
            (pair := Path(private, "client.pem")).write_text(f"{certificate}\n{key}", "utf-8")
            tls.load_cert_chain(pair)
    return tls


def _subject(context: str) -> str:
    return f"context {context}" if context else "the pod's service account"


def _absent(what: str, files: list[Path]) -> CredentialsError:
    places = ", ".join(f"{file}{'' if os.path.exists(file) else ' (no such file)'}" for file in files)
    return CredentialsError(f"no {what} in {places}; check KUBECONFIG, --kubeconfig and --context")


def _follow(config: kubeconfig.Kubeconfig, name: str, files: list[Path]) -> tuple[Cluster, User]:
    if not (context := config.contexts.get(name)):
        raise _absent(f"context {name}", files)
    cluster = config.clusters.get(context.cluster)
    if not cluster or not cluster.server:
        raise _absent(f"server for cluster {context.cluster!r} of context {name}", files)
    if context.user and context.user not in config.users:
        raise _absent(f"user {context.user!r} of context {name}", files)
    return cluster, config.users.get(context.user, User())


def _pod_server() -> str:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not host or not port or not os.path.isfile(SERVICE_ACCOUNT / "token"):
        return ""
    return f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"


def _pod_namespace() -> str:
    with contextlib.suppress(OSError):
        return os.environ.get("POD_NAMESPACE") or (SERVICE_ACCOUNT / "namespace").read_text().strip()
    return ""


def _read(file: str, what: str, context: str) -> str:
    try:
        return Path(file).read_text(errors="replace")
    except OSError as error:
        raise CredentialsError(
            f"{_subject(context)}: its {what} {file}: {error.strerror}; restore the file or correct the path"
        ) from error


async def _log_in(
    user: User, cluster: Cluster, context: str, earlier: plugin.Issued | None = None
) -> tuple[User, plugin.Issued | None]:
    """In client-go's order: a token file beats a token, and a plugin runs only if there is nothing else."""
    subject, token, issued = _subject(context), user.token, None
    if user.token_file:
        token = _read(user.token_file, "token file", context)
    elif token:
        pass
    elif user.username:
        raise CredentialsError(f"{subject}: Kubernetes takes no passwords; use a token or a certificate")
    elif provider := user.auth_provider:
        token = str(provider.config.get("id-token", "")) if provider.name == "oidc" else ""
        if not token:
            raise CredentialsError(
                f"{subject}: auth-provider {provider.name} holds no OIDC id-token; use an exec plugin"
            )
    elif user.exec and not (user.client_certificate or user.client_certificate_data):
        issued = earlier if earlier and earlier.lasts() else await plugin.run(user.exec, cluster, subject)
        token = issued.token or ""
        user = msgspec.structs.replace(
            user,
            client_certificate_data=issued.client_certificate_data or "",
            client_key_data=issued.client_key_data or "",
        )
    # httpx would refuse it too, but quote it in the error.
    if not re.fullmatch(r"[ -~]*", token := token.strip()):
        raise CredentialsError(f"{subject}: its token is not one line of ASCII; replace the token")
    return msgspec.structs.replace(user, token=token), issued
