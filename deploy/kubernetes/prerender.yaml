site: https://shop.example
origin: http://shop:3000
sitemaps:
  urls: [https://shop.example/sitemap.xml]
serve:
  on_miss: auto
control:
  listen: 0.0.0.0:50051
  # A headless Service: the name has an address for each control plane, and clients try them all.
  address: prerender-control:50051
console:
  listen: 0.0.0.0:8081
proxy:
  trusted_proxies: [10.0.0.0/8] # your ingress
