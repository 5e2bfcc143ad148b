from dashboards.files import rendered

for path, text in rendered().items():
    path.write_text(text)
    print(f"wrote {path}")
