# Publishing needs these repository settings:
#   variable REGISTRY           the registry's host
#   variable REGISTRY_PATH      the path below it, in lower case
#   variable REGISTRY_USERNAME  optional; whoever pushed the tag otherwise
#   secret   REGISTRY_PASSWORD  optional; the workflow's own token otherwise
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.targets }}
    strategy:
      fail-fast: false
      matrix:
        targets: [lint, test, demo test-install test-upgrade, e2e, e2e-vm]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # The upgrade tests build the last release from the history.
          fetch-depth: 0
      - run: rustup update stable && rustup default stable
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.targets }}
      - uses: actions/cache@v4
        with:
          path: .tools
          key: tools ${{ matrix.targets }} ${{ hashFiles('scripts/*.sh') }}
      - run: .ci/run ${{ matrix.targets }}

  publish:
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      REGISTRY_PATH: ${{ vars.REGISTRY_PATH }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check the settings and the tag
        run: |
          : "${REGISTRY:?set this repository variable}" "${REGISTRY_PATH:?set this repository variable}"
          version=${GITHUB_REF_NAME#v}
          if ! grep -qxF "version: $version" manifests/chart/Chart.yaml; then
            echo "::error::the tag $GITHUB_REF_NAME is not the version in manifests/chart/Chart.yaml"
            exit 1
          fi
          echo "VERSION=$version" >>"$GITHUB_ENV"
          echo "IMAGE=$REGISTRY/$REGISTRY_PATH/nsalloc" >>"$GITHUB_ENV"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      # Helm reads Docker's credentials too.
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USERNAME || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - name: Publish the image
        run: docker buildx build --platform linux/amd64,linux/arm64 --tag "$IMAGE:$VERSION" --push .
      - name: Publish the chart, set to use that image
        run: |
          sed -i "/No image is published/d; s|^  repository: .*|  repository: $IMAGE|" manifests/chart/values.yaml
          helm package manifests/chart
          helm push "nsalloc-$VERSION.tgz" "oci://$REGISTRY/$REGISTRY_PATH/charts"
