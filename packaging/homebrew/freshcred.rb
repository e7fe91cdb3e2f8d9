# typed: strict
# frozen_string_literal: true

# packaging/index fills in the addresses and checksums of each release.
class Freshcred < Formula
  desc "Short-lived credentials for kubectl, Vault, Terraform and CI"
  homepage "@HOMEPAGE@"
  version "@VERSION@"
  license "MIT"

  # @DOWNLOADS@
  def install
    bin.install Dir["bin/*"]
    bash_completion.install Dir["share/bash-completion/completions/*"]
    share.install "share/doc", "share/fish", "share/freshcred", "share/man", "share/zsh"
  end

  test do
    (testpath/"config.toml").write <<~TOML
      [credential.demo]
      source = "jwt"
      generate_key = true
    TOML
    command = "#{bin}/freshcred-kube --config #{testpath}/config.toml demo"
    assert_match "ExecCredential", shell_output(command)
  end
end
