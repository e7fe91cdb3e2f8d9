# shellcheck shell=bash
# The real programs that the tests and checks use, and how to get them.
# Source this from the repository's root.

# NEED:PACKAGE=VERSION, from conda-forge. A need is a program, provider/NAME or python/MODULE.
test_tools=(
  vault:vault=2.0.1
  etcd:etcd=3.4.16
  kube-apiserver:kubernetes-server=1.34.3
  kubectl:kubernetes-client=1.34.3
  terraform:terraform=1.15.5
  tofu:opentofu=1.11.5
  provider/vault:terraform-provider-vault=5.9.0
  provider/kubernetes:terraform-provider-kubernetes=3.1.0
  provider/github:terraform-provider-github=5.45.0
  nomad:nomad=1.11.3
  consul:consul=1.7.3
  nginx:nginx=1.31.1
  zsh:zsh=5.9
  fish:fish=4.6.0
  pwsh:powershell=7.6.6
  starship:starship=1.24.2
  direnv:direnv=2.37.1
  openssl:openssl=3.6.5
  python:python=3.13.16
  python/google.auth:google-auth=2.58.1
  python/requests:requests=2.34.2
  python/kubernetes:python-kubernetes=35.0.0
  python/botocore:botocore=1.43.107
  node:nodejs=22.22.3
  check-jsonschema:check-jsonschema=0.35.0
  git:git=2.56.0
  docker:docker-cli=29.5.2
  docker-compose:docker-compose=5.5.1
  python/dotenv:python-dotenv=1.2.4
  kubelogin:kubelogin=0.2.16
  python/msal:msal=1.39.0
  helm:kubernetes-helm=4.2.0
  pip:pip=26.2.1
  jq:jq=1.8.2
  actionlint:actionlint=1.7.12
  gh:gh=2.102.0
)
if [[ $OSTYPE == linux* ]]; then test_tools+=(bwrap:bubblewrap=0.11.1); fi
# In a folder of its own, since it needs older Python libraries than the rest.
aws_tool=aws:awscli=2.36.47
# Likewise.
google_tool=gcloud:google-cloud-sdk=588.0.0
# In a folder of its own too, and after the others on PATH, since they bring their own openssl.
server_tools=(
  postgres:postgresql=18.6
  sshd:openssh=10.5p1
)
# In a folder of its own, and last on PATH, since they bring their own Python.
aws_server_tools=(
  minio:minio-server=2025.01.20.14.49.07
  moto_server:moto=5.1.22
)
# What moto needs to run as a server.
moto_packages=(:flask=3.1.3 :flask-cors=6.0.2)
# For scripts/check-providers alone, in a folder of their own, since they are large.
# shellcheck disable=SC2034
provider_tools=(
  terraform:terraform=1.15.5
  provider/aws:terraform-provider-aws=6.46.0
  provider/azurerm:terraform-provider-azurerm=4.74.0
  provider/google:terraform-provider-google=7.33.0
)
# PACKAGE@VERSION, from npm: a real OpenID provider, and GitHub's client for Apps.
# shellcheck disable=SC2034 # for scripts/test
test_packages=(oidc-provider@8.8.1 @octokit/auth-app@8.3.1)
# The checkers of all JavaScript.
# shellcheck disable=SC2034 # for .ci/run
other_packages=(
  eslint@9.39.1
  @eslint/js@9.39.1
  typescript@5.9.3
  @types/node@22.18.0
  @types/oidc-provider@8.8.1
)
# For .ci/run and scripts/bench.
other_tools=(
  time:time=1.10
  shellcheck:shellcheck=0.11.0
  cargo-deny:cargo-deny=0.19.0
)
tools_dir=$PWD/target/tools

# Without these, vault probes cloud metadata addresses and terraform looks for updates.
export SNOWFLAKE_DISABLE_PLATFORM_DETECTION=true CHECKPOINT_DISABLE=1

has() {
  case $1 in
    provider/*) compgen -G "$(dirname "$(command -v terraform)")/../plugins/*/hashicorp/${1#*/}" ;;
    python/*) python -c "import ${1#*/}" ;;
    *) command -v "$1" ;;
  esac
}

# Prints the programs that the tests need and PATH lacks, on one line.
missing_test_tools() {
  local tool names=()
  for tool in "${test_tools[@]}" "$aws_tool" "$google_tool" "${server_tools[@]}" "${aws_server_tools[@]}"; do
    has "${tool%%:*}" >/dev/null 2>&1 || names+=("${tool%%:*}")
  done
  echo "${names[*]-}"
}

# Puts the pinned versions first on PATH, after installing any that are not there yet.
use_pinned_tools() {
  use_tools_in "$tools_dir-aws-servers" "${aws_server_tools[@]}" "${moto_packages[@]}" &&
    use_tools_in "$tools_dir-servers" "${server_tools[@]}" &&
    use_tools_in "$tools_dir-google" "$google_tool" &&
    use_tools_in "$tools_dir-aws" "$aws_tool" &&
    use_tools_in "$tools_dir" "${test_tools[@]}" "${other_tools[@]}"
}

# Arguments: a folder, and then pins and any flags for micromamba.
use_tools_in() {
  local tools_dir=$1 tool pin pins=() flags=() complete=true action=create
  for tool in "${@:2}"; do
    if [[ $tool == --* ]]; then flags+=("$tool") && continue; fi
    pin=${tool#*:}
    pins+=("$pin")
    compgen -G "$tools_dir/conda-meta/${pin/=/-}-*.json" >/dev/null || complete=false
  done
  if ! $complete; then
    if ! command -v micromamba >/dev/null; then
      echo "micromamba is not on PATH, so the pinned programs cannot be installed" >&2
      return 1
    fi
    if [[ -d $tools_dir/conda-meta ]]; then action=install; fi
    echo "installing ${pins[*]} in $tools_dir" >&2
    micromamba "$action" --yes --quiet --prefix "$tools_dir" \
      --override-channels --channel conda-forge ${flags[@]+"${flags[@]}"} "${pins[@]}" >&2 || return 1
  fi
  export PATH=$tools_dir/bin:$PATH
}

# Installs npm packages in target/$1, unless those very versions are there.
install_packages() {
  local folder=$PWD/target/$1
  shift
  if [[ $(cat "$folder/pins" 2>/dev/null) == "$*" ]]; then return; fi
  echo "installing $* in $folder" >&2
  mkdir -p "$folder"
  npm install --prefix "$folder" --no-save --no-package-lock --ignore-scripts --no-audit --no-fund \
    --loglevel error "$@" >&2 && echo "$*" >"$folder/pins"
}
