# "make dist" builds all of this into dist. The release workflow publishes it from a tag.
version: 2
project_name: lockctl

before:
  hooks:
    - scripts/completions.sh

builds:
  - main: ./cmd/lockctl
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]

# install.sh relies on these names, and on the folder inside each archive.
archives:
  - name_template: "lockctl_v{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    format_overrides:
      - goos: windows
        formats: [zip]
    files: [LICENSE, README.md, completions/*]

checksum:
  name_template: SHA256SUMS

nfpms:
  - formats: [deb, rpm, apk]
    file_name_template: "lockctl_v{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    description: Inspect, hold and break Terraform and OpenTofu state locks on S3
    homepage: https://github.com/statelock/statelock
    maintainer: statelock
    license: Apache-2.0
    section: utils
    contents:
      - {src: LICENSE, dst: /usr/share/doc/lockctl/copyright}
      - {src: completions/lockctl.bash, dst: /usr/share/bash-completion/completions/lockctl}
      - {src: completions/lockctl.fish, dst: /usr/share/fish/vendor_completions.d/lockctl.fish}
      - {src: completions/lockctl.zsh, dst: /usr/share/zsh/vendor-completions/_lockctl, packager: deb}
      - {src: completions/lockctl.zsh, dst: /usr/share/zsh/site-functions/_lockctl, packager: rpm}
      - {src: completions/lockctl.zsh, dst: /usr/share/zsh/site-functions/_lockctl, packager: apk}

changelog:
  disable: true

release:
  github: {owner: statelock, name: statelock}
  prerelease: auto
  header: See the [changelog](https://github.com/statelock/statelock/blob/{{ .Tag }}/CHANGELOG.md) for what is new, and for upgrade steps.
