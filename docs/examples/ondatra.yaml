# The tracker and the shop are made-up APIs: point their addresses at your own.
connections:
  github:
    base_url: ${GITHUB_API_URL:-https://api.github.com}
    headers:
      Accept: application/vnd.github+json
    auth:
      type: bearer
      token: ${GITHUB_TOKEN}
  tracker:
    base_url: ${TRACKER_URL:-https://tracker.example/api}
    auth:
      type: bearer
      token: ${TRACKER_TOKEN}
  shop:
    base_url: ${SHOP_URL:-https://shop.example}

# The variables that scripts may read.
env: [SHOP_KEY_ID, SHOP_SECRET]
