#!/bin/sh
# Prints the krew manifest for a release, from the archives nodesift-OS-ARCH.tar.gz in a folder.
set -eu
[ $# = 3 ] || { echo "usage: krew-manifest.sh FOLDER REPOSITORY_URL TAG" >&2 && exit 2; }
folder=$1 repository=$2 tag=$3

cat <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: nodesift
spec:
  version: $tag
  homepage: $repository
  shortDescription: Explain Pending pods and simulate changes
  description: |
    Says why a pod is Pending and what would let it fit, tries manifests and the
    loss of nodes on a copy of the cluster, and finds nodes that can be removed.
    These commands only read, and need nothing installed in the cluster.
  platforms:
END
for archive in "$folder"/nodesift-*-*.tar.gz; do
    name=$(basename "$archive")
    platform=${name#nodesift-}
    platform=${platform%.tar.gz}
    sum=$(sha256sum < "$archive")
    cat <<END
    - selector:
        matchLabels: {os: ${platform%-*}, arch: ${platform#*-}}
      uri: $repository/releases/download/$tag/$name
      sha256: "${sum%% *}"
      bin: nodesift
END
done
