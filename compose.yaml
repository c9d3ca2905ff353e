services:
  nablascope:
    build: .
    # Only this machine, such as a proxy on it, can connect. "8000:8000" accepts remote connections.
    ports: ["127.0.0.1:8000:8000"]
    mem_limit: 3g
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
