kind: merge
unique_key: id
incremental: updated_at
lookback: 5m  # an edit can show up in the API a little after its timestamp
source: rest
config:
  connection: tracker
  path: /tickets
  params: {since: "{last_value}"}
  records: data
  paginate: {type: link}
