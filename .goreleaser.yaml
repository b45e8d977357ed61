# goreleaser release --snapshot --clean   builds the archives, their checksums and the .deb files in dist/
version: 2
project_name: nextid

before:
  hooks:
    - sh -c 'mkdir -p completions && for shell in bash zsh fish; do go run . completion $shell > completions/nextid.$shell || exit; done'

builds:
  - env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/nextid-project/nextid/internal/app.releaseVersion=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

# A build that is not of a tag names its commit, and says if the tree had changes.
snapshot:
  version_template: '{{ incpatch .Version }}-dev.{{ .CommitTimestamp }}+{{ .ShortCommit }}{{ if .IsGitDirty }}.dirty{{ end }}'

archives:
  - wrap_in_directory: true
    files: [LICENSE, README.md, docs, conf/nextid.conf, completions, deploy/monitoring]

checksum:
  name_template: checksums.txt

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    description: ID server that speaks the Redis protocol
    maintainer: The nextid authors
    license: MIT
    section: database
    suggests: [redis-tools]
    dependencies: [passwd]
    recommends: [ca-certificates]
    contents:
      - {src: deploy/debian/nextid.service, dst: /usr/lib/systemd/system/nextid.service}
      - {src: deploy/debian/nextid.conf, dst: /etc/nextid/nextid.conf, type: config|noreplace, file_info: {mode: 0640}}
      - {src: conf/nextid.conf, dst: /usr/share/doc/nextid/examples/nextid.conf}
      - {src: LICENSE, dst: /usr/share/doc/nextid/copyright}
      - {src: completions/nextid.bash, dst: /usr/share/bash-completion/completions/nextid}
      - {src: completions/nextid.zsh, dst: /usr/share/zsh/vendor-completions/_nextid}
      - {src: completions/nextid.fish, dst: /usr/share/fish/vendor_completions.d/nextid.fish}
    scripts:
      postinstall: deploy/debian/postinst
      preremove: deploy/debian/prerm

changelog:
  disable: true
