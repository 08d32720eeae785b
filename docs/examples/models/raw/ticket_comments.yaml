kind: partition
partition_by: ticket_id
for_each: SELECT id AS ticket_id FROM raw.tickets
allow_empty: true  # a ticket can lose its last comment
source: rest
config:
  connection: tracker
  path: /tickets/{ticket_id}/comments
  records: data
  paginate: {type: link}
