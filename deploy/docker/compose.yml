# Three nodes and a sidecar on one machine, with TLS and tokens. docs/deployment.md has the steps.
x-common: &common
  image: ${IMAGE:-flakelease}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-node: &node
  <<: *common
  environment:
    FLAKELEASE_DATA_DIR: /data
    FLAKELEASE_LISTEN: 0.0.0.0:7400
    FLAKELEASE_PEER_LISTEN: 0.0.0.0:7500
    FLAKELEASE_CA: /certs/ca.pem
    FLAKELEASE_TOKENS: /certs/tokens

x-client: &client
  FLAKELEASE_ENDPOINTS: https://n1:7400,https://n2:7400,https://n3:7400
  FLAKELEASE_CA: /certs/ca.pem

services:
  n1:
    <<: *node
    command: >-
      serve --name n1 --advertise https://n1:7400 --peer-advertise https://n1:7500
      --cert /certs/n1.pem --key /certs/n1.key
    volumes: ["n1:/data", "certs:/certs:ro"]
    ports: ["127.0.0.1:${N1_PORT:-7400}:7400"]

  n2:
    <<: *node
    command: >-
      serve --name n2 --advertise https://n2:7400 --peer-advertise https://n2:7500
      --cert /certs/n2.pem --key /certs/n2.key
    volumes: ["n2:/data", "certs:/certs:ro"]
    ports: ["127.0.0.1:${N2_PORT:-7401}:7400"]

  n3:
    <<: *node
    command: >-
      serve --name n3 --advertise https://n3:7400 --peer-advertise https://n3:7500
      --cert /certs/n3.pem --key /certs/n3.key
    volumes: ["n3:/data", "certs:/certs:ro"]
    ports: ["127.0.0.1:${N3_PORT:-7402}:7400"]

  sidecar:
    <<: *common
    command: >-
      sidecar --listen 0.0.0.0:7600 --token-file /certs/agent.token
      --cert /certs/sidecar.pem --key /certs/sidecar.key --tokens /certs/tokens
    environment:
      <<: *client
      # Passed on from your shell, if set.
      FLAKELEASE_TTL:
    volumes: ["certs:/certs:ro"]
    ports: ["127.0.0.1:${SIDECAR_PORT:-7600}:7600"]

  # For one-off commands, as an admin: docker-compose run --rm cli status
  cli:
    <<: *common
    restart: "no"
    profiles: [tools]
    environment:
      <<: *client
      FLAKELEASE_TOKEN_FILE: /certs/admin.token
    volumes: ["certs:/certs"]

volumes:
  certs:
  n1:
  n2:
  n3:
