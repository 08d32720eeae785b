description: A repository's issues; GitHub lists pull requests among them
kind: merge
unique_key: id
incremental: updated_at
source: rest
config:
  connection: github
  path: /repos/octocat/Hello-World/issues
  params:
    state: all
    since: "{last_value}"
    # Oldest first, so that an issue opened during the run does not shift the pages.
    sort: created
    direction: asc
    per_page: 100
  paginate: {type: link}
